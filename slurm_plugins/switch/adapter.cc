// What the switch plugin does in every program: it loads the driver, and carries job info.

#include <pthread.h>
#include <unistd.h>

#include "absl/strings/strip.h"
#include "common/log.h"
#include "common/status.h"
#include "drivers/registry.h"
#include "slurm_plugins/support/plugin.h"
// Slurm's headers come last.
#include "slurm_plugins/switch/adapter.h"
#include "slurm_plugins/switch/records.h"

namespace wireup::slurm {
namespace {

// Set by init, before any other hook. Never destroyed: Slurm's threads may call in during exit.
const SwitchDriver* driver = nullptr;

absl::Status Initialize() {
  ASSIGN_OR_RETURN(
      const Registration<SwitchDriver> registration,
      Registry<SwitchDriver>::Global().Find(absl::StripPrefix(PluginType(), "switch/")));
  if (driver == nullptr) driver = registration.create().release();
  const bool is_selected = absl::NullSafeStringView(slurm_conf.switch_type) == PluginType();
  if (running_in_slurmd() && NodeConfiguration() != nullptr) {
    const auto is_turned_on = registration.is_turned_on;
    if (is_selected || (is_turned_on != nullptr && is_turned_on(DescribeHost().settings)))
      StartNode();
    return absl::OkStatus();
  }
  if (!is_selected) return absl::OkStatus();
  // If init failed instead, Slurm would go on to the next plugin of this name.
  const absl::Status status = running_in_slurmstepd() ? driver->CheckNode()
                              : absl::string_view(program_invocation_short_name) == "srun"
                                  ? driver->CheckLauncher()
                                  : absl::OkStatus();
  if (status.ok()) return status;
  LogError(status.message());
  if (WIREUP_SLURM_SINCE(23, 2) || !running_in_slurmstepd()) _exit(1);
  // Here slurmd has been told that a batch script runs, so its job ends only if the script does.
  pthread_atfork(nullptr, nullptr, [] { _exit(1); });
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
    // From 24.05 no hook says that Slurm kept a step that it loaded. But it packs only those.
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
    return absl::OkStatus();
  });
}

}  // extern "C"
}  // namespace wireup::slurm
