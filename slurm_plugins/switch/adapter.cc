// What the switch plugin does in every program: it loads the driver, and carries job info.

#include <pthread.h>
#include <unistd.h>

#include <map>
#include <memory>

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

absl::StatusOr<Registration<SwitchDriver>> FindRegistration() {
  return Registry<SwitchDriver>::Global().Find(absl::StripPrefix(PluginType(), "switch/"));
}

struct Plugin {
  const std::unique_ptr<const SwitchDriver> driver = FindRegistration().value().create();
  Ledger ledger;
};

// One for each type in use. Never destroyed: Slurm's threads may call in during exit.
Plugin& ThePlugin() {
  static auto* const mutex = new Mutex;
  static auto* const plugins = new std::map<absl::string_view, Plugin>;
  const MutexLock lock(*mutex);
  return (*plugins)[PluginType()];
}

absl::Status Initialize() {
  ASSIGN_OR_RETURN(const Registration<SwitchDriver> registration, FindRegistration());
  const bool is_selected = absl::NullSafeStringView(slurm_conf.switch_type) == PluginType();
  if (running_in_slurmd() && NodeConfiguration() != nullptr) {
    const auto is_turned_on = registration.is_turned_on;
    if (is_selected || (is_turned_on != nullptr && is_turned_on(DescribeHost().settings)))
      StartNode();
    return absl::OkStatus();
  }
  if (!is_selected) return absl::OkStatus();
  // If init failed instead, Slurm would go on to the next plugin of this name.
  const absl::Status status = running_in_slurmstepd() ? TheSwitchDriver().CheckNode()
                              : absl::string_view(program_invocation_short_name) == "srun"
                                  ? TheSwitchDriver().CheckLauncher()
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

const SwitchDriver& TheSwitchDriver() { return *ThePlugin().driver; }
Ledger& TheLedger() { return ThePlugin().ledger; }

std::string BytesOf(const PackedJobInfo* info) {
  return info == nullptr || info->bytes.empty() ? TheSwitchDriver().EmptyJobInfo() : info->bytes;
}

int CopyJobInfo(const PackedJobInfo* source, PackedJobInfo** copy) {
  return EntryPoint([&] {
    *copy = source == nullptr ? new PackedJobInfo : new PackedJobInfo(*source);
    return absl::OkStatus();
  });
}

void FreeJobInfo(PackedJobInfo* info) {
  EntryPoint([&] {
    if (info != nullptr) TheLedger().OnFreed(*info);
    delete info;
    return absl::OkStatus();
  });
}

int PackJobInfo(const PackedJobInfo* info, buf_t* buffer, uint16_t protocol_version) {
  return EntryPoint([&] {
    RETURN_IF_ERROR(CheckProtocol(protocol_version));
    // From 24.05 no hook says that Slurm kept a step that it loaded. But it packs only those.
    if (info != nullptr) TheLedger().OnConfirmed(*info);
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
    ASSIGN_OR_RETURN(const absl::string_view bytes, LeadingJobInfo(TheSwitchDriver(), rest));
    buffer->processed += bytes.size();
    *info = new PackedJobInfo{.bytes = std::string(bytes)};
    TheLedger().OnUnpacked(**info);
    return absl::OkStatus();
  });
}

int switch_p_init() { return EntryPoint(Initialize); }

int switch_p_fini() {
  return EntryPoint([] {
    TheLedger().Stop();
    return absl::OkStatus();
  });
}

}  // namespace wireup::slurm
