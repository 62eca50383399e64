#include "slurm_plugins/container/adapter.h"

#include <memory>
#include <mutex>
#include <set>

#include "absl/strings/strip.h"
#include "common/log.h"
#include "common/settings.h"
#include "common/status.h"
#include "drivers/registry.h"
#include "slurm_plugins/container/node.h"
#include "slurm_plugins/container/sweeper.h"
#include "slurm_plugins/support/plugin.h"

namespace wireup::slurm {
namespace {

constexpr absl::Duration kSweepPeriod = absl::Seconds(2);

struct Plugin {
  std::unique_ptr<ContainerDriver> driver;
  std::unique_ptr<Sweeper> sweeper;  // In slurmd.

  // In the extern step. Slurm sends this descriptor to each login, and never closes it.
  std::mutex login_mutex;
  UniqueFd login_namespace;
};

// Never destroyed: Slurm may exit while its other threads are in a hook.
Plugin& ThePlugin() {
  static auto* const plugin = new Plugin;
  return *plugin;
}

absl::Status Init() {
  if (ThePlugin().driver != nullptr) return absl::OkStatus();
  const absl::string_view name = absl::StripPrefix(PluginType(), "job_container/");
  ASSIGN_OR_RETURN(const auto registration, Registry<ContainerDriver>::Global().Find(name));
  ASSIGN_OR_RETURN(const std::string spool, SpoolDirectory());
  ThePlugin().driver = registration.create();
  ThePlugin().driver->Open(
      {.state_directory = spool, .settings_path = ConfigurationPath(kSettingsFileName)});
  return absl::OkStatus();
}

absl::Status Restore(bool recover) {
  if (!EveryJobHasAnExternStep()) {
    LogError("add PrologFlags=Contain to slurm.conf: the extern step keeps a job's container");
  }
  ThePlugin().sweeper.reset();
  const absl::Status status = TheContainerDriver().Restore(recover, JobsWithSteps());
  ThePlugin().sweeper = std::make_unique<Sweeper>(kSweepPeriod, [] {
    EntryPoint([] {
      TheContainerDriver().Sweep(IsOverOnThisNode);
      return absl::OkStatus();
    });
  });
  return status;
}

// 0 tells Slurm that there is no namespace to enter.
absl::StatusOr<int> LoginNamespace(uint32_t job_id) {
  Plugin& plugin = ThePlugin();
  const std::lock_guard lock(plugin.login_mutex);
  if (!plugin.login_namespace.valid()) {
    ASSIGN_OR_RETURN(plugin.login_namespace, plugin.driver->OpenNamespace(job_id));
  }
  return plugin.login_namespace.valid() ? plugin.login_namespace.get() : 0;
}

}  // namespace

ContainerDriver& TheContainerDriver() { return *ThePlugin().driver; }

extern "C" {

int init() { return EntryPoint(Init); }

int fini() {
  return EntryPoint([] {
    ThePlugin().sweeper.reset();
    return absl::OkStatus();
  });
}

int container_p_restore(char* /*spool_directory*/, bool recover) {
  return EntryPoint([&] { return Restore(recover); });
}

int container_p_join_external(uint32_t job_id) {
  int fd = -1;
  EntryPoint([&]() -> absl::Status {
    ASSIGN_OR_RETURN(fd, LoginNamespace(job_id));
    return absl::OkStatus();
  });
  return fd;
}

int container_p_stepd_delete(uint32_t job_id) {
  return EntryPoint([&] {
    TheContainerDriver().Release(job_id);
    // Slurm 22.05 ends the extern step first, while a cancelled job's other steps still have
    // KillWait to save their work. slurmd ends the container after those.
    return HasOrdinarySteps(job_id) ? absl::OkStatus() : TheContainerDriver().Delete(job_id);
  });
}

}  // extern "C"

}  // namespace wireup::slurm
