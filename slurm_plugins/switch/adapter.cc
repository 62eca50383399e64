// What the switch plugin does in every program: it loads the driver, and carries job info.

#include <cstdlib>
#include <optional>

#include "absl/strings/strip.h"
#include "common/log.h"
#include "common/status.h"
#include "drivers/registry.h"
#include "slurm_plugins/support/plugin.h"
#include "slurm_plugins/switch/exit_gate.h"
#include "slurm_plugins/switch/whole_job.h"
// Slurm's headers come last.
#include "slurm_plugins/switch/adapter.h"
#include "slurm_plugins/switch/records.h"

namespace wireup::slurm {
namespace {

// Set by init, before any other hook. Never destroyed: Slurm's threads may call in during exit.
const SwitchDriver* driver = nullptr;

void PrepareLauncher() {
  if (const std::string description = driver->DescribeLauncher(); !description.empty()) {
    setenv(kLauncherVariable, description.c_str(), /*overwrite=*/1);
  }
  if (slurm_conf.srun_port_range != nullptr) return;
  if (const std::optional<NumberRange> ports = driver->LauncherPorts()) {
    slurm_conf.srun_port_range = static_cast<uint16_t*>(xcalloc(2, sizeof(uint16_t)));
    slurm_conf.srun_port_range[0] = ports->first;
    slurm_conf.srun_port_range[1] = ports->last;
  }
}

absl::Status Initialize() {
  if (driver == nullptr) {
    ASSIGN_OR_RETURN(
        const Registration<SwitchDriver> registration,
        Registry<SwitchDriver>::Global().Find(absl::StripPrefix(PluginType(), "switch/")));
    driver = registration.create().release();
  }
  if (absl::NullSafeStringView(slurm_conf.switch_type) != PluginType()) return absl::OkStatus();

  if (running_in_slurmd() && NodeConfiguration() != nullptr) {
    TheExitGate().Open();
    StartNode();
  } else if (running_in_slurmstepd() && driver->ServesWholeJobs()) {
    return ServeWholeJob();
  } else if (absl::string_view(program_invocation_short_name) == "srun") {
    // If init failed instead, Slurm would go on to the next plugin of this name.
    if (const absl::Status status = driver->CheckLauncher(); !status.ok()) {
      LogError(status.message());
      _exit(1);
    }
  }
  // Sites and users also run srun under other names.
  if (!running_in_daemon()) PrepareLauncher();
  return absl::OkStatus();
}

absl::Status CheckProtocol(uint16_t version) {
  if (version >= SLURM_MIN_PROTOCOL_VERSION) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("protocol version ", version, " is too old"));
}

}  // namespace

const SwitchDriver& TheSwitchDriver() { return *driver; }

std::string BytesOf(const PackedJobInfo* info) {
  return info == nullptr || info->bytes.empty() ? driver->EmptyJobInfo() : info->bytes;
}

int CopyJobInfo(const PackedJobInfo* source, PackedJobInfo** copy) {
  return EntryPoint([&] {
    *copy = source == nullptr ? new PackedJobInfo : new PackedJobInfo(*source);
    return absl::OkStatus();
  });
}

void FreeJobInfo(PackedJobInfo* info) {
  EntryPoint([&] {
    if (info != nullptr) TheControllerSide().OnFreed(*info);
    delete info;
    return absl::OkStatus();
  });
}

int PackJobInfo(const PackedJobInfo* info, buf_t* buffer, uint16_t protocol_version) {
  return EntryPoint([&] {
    RETURN_IF_ERROR(CheckProtocol(protocol_version));
    // From 24.05 no hook says that Slurm kept a step that it loaded. Saving it again shows that.
    if (info != nullptr) TheControllerSide().OnConfirmed(*info);
    std::string bytes = BytesOf(info);
    packmem_array(bytes.data(), bytes.size(), buffer);
    return absl::OkStatus();
  });
}

int UnpackJobInfo(PackedJobInfo** info, buf_t* buffer, uint16_t protocol_version) {
  return EntryPoint([&] {
    *info = nullptr;
    RETURN_IF_ERROR(CheckProtocol(protocol_version));
    const absl::string_view rest(buffer->head + buffer->processed, remaining_buf(buffer));
    ASSIGN_OR_RETURN(const absl::string_view bytes, LeadingJobInfo(*driver, rest));
    buffer->processed += bytes.size();
    *info = new PackedJobInfo{.bytes = std::string(bytes)};
    TheControllerSide().OnUnpacked(**info);
    return absl::OkStatus();
  });
}

extern "C" {

int init() { return EntryPoint(Initialize); }

int fini() {
  return EntryPoint([] {
    TheControllerSide().Stop();
    if (running_in_slurmd()) TheExitGate().Close();
    return absl::OkStatus();
  });
}

}  // extern "C"
}  // namespace wireup::slurm
