#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <string>
#include <utility>

#include "common/file.h"
#include "common/status.h"
#include "slurm_plugins/support/plugin.h"
// Slurm's headers come last.
#include "slurm_plugins/container/spank.h"

namespace wireup::slurm {
namespace {

// How the object behind a spank_t begins. No header has it, so StepOf checks what it finds.
struct Handle {
  static constexpr int kMagic = 0x00a5a500;

  int magic;
  void* plugin;
  int phase;
  const stepd_step_rec_t* step;
};

int stack_fd = -1;
char* sites_path = nullptr;

}  // namespace

absl::Status JoinSpankStack() {
  const std::string sites =
      slurm_conf.plugstack != nullptr ? slurm_conf.plugstack : ConfigurationPath("plugstack.conf");
  const std::string plugin = PluginPath();
  for (const std::string& path : {sites, plugin}) {
    if (!path.starts_with('/') || path.find_first_of(" \t#*?[\\") != path.npos) {
      return absl::InvalidArgumentError(
          absl::StrCat("SPANK's configuration cannot name \"", path, "\""));
    }
  }
  std::string stack = absl::StrCat("required ", plugin, "\n");
  if (access(sites.c_str(), F_OK) == 0) absl::StrAppend(&stack, "include ", sites, "\n");
  stack_fd = memfd_create("plugstack.conf", MFD_CLOEXEC);
  if (stack_fd < 0) return ErrnoError("memfd_create");
  RETURN_IF_ERROR(WriteAll(stack_fd, stack));
  const std::string ours = absl::StrCat("/proc/self/fd/", stack_fd);
  sites_path = std::exchange(slurm_conf.plugstack, xstrdup(ours.c_str()));
  return absl::OkStatus();
}

void RestoreSpankPath() {
  if (stack_fd < 0) return;
  close(std::exchange(stack_fd, -1));
  xfree(slurm_conf.plugstack);
  slurm_conf.plugstack = sites_path;
}

absl::StatusOr<const stepd_step_rec_t*> StepOf(spank_t spank) {
  const auto* handle = reinterpret_cast<const Handle*>(spank);
  char** environment = nullptr;
  if (handle->magic == Handle::kMagic && handle->step != nullptr &&
      spank_get_item(spank, S_JOB_ENV, &environment) == ESPANK_SUCCESS &&
      handle->step->env == environment) {
    return handle->step;
  }
  return absl::InternalError("this Slurm's SPANK hooks do not lead to the step's record");
}

}  // namespace wireup::slurm
