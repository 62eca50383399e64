#include <fcntl.h>
#include <sched.h>

#include <cstdlib>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "absl/types/span.h"
#include "common/log.h"
#include "common/status.h"
#include "slurm_plugins/support/plugin.h"
// Slurm's headers come last.
#include "slurm_plugins/container/step_files.h"

namespace wireup::slurm {

uint32_t LeaderOf(const stepd_step_rec_t& step) {
  return step.het_job_id == 0 || step.het_job_id == NO_VAL ? step.step_id.job_id : step.het_job_id;
}

StepFiles FilesOf(const stepd_step_rec_t& step) {
  StepFiles files = {.user = {.uid = step.uid},
                     .work_dir = std::string(absl::NullSafeStringView(step.cwd)),
                     .makes_folders = WIREUP_SLURM_SINCE(23, 2)};
  if (step.ngids > 0) {
    files.user.groups = {step.gid};
    files.user.groups.insert(files.user.groups.end(), step.gids, step.gids + step.ngids);
  }
  if (const std::optional<std::string> mask = GetEnv(step.env, "SLURM_UMASK")) {
    files.user.umask = std::strtoul(mask->c_str(), nullptr, 8);
  }
  const auto add = [](const char* path, std::set<std::string>& paths) {
    if (path != nullptr && absl::string_view(path) != "/dev/null") paths.insert(path);
  };
  for (const stepd_step_task_info_t* task : absl::MakeSpan(step.task, step.node_tasks)) {
    add(task->ifname, files.inputs);
    add(task->ofname, files.outputs);
    add(task->efname, files.outputs);
  }
  return files;
}

void EnterWithFiles(ContainerDriver& driver, const stepd_step_rec_t& step) {
  absl::StatusOr<MovedOutputs> moved = driver.PrepareStep(step.step_id.job_id, FilesOf(step));
  TellUser(step, NoticeOf(moved));
  if (!moved.ok()) return;
  if (const absl::Status entered = driver.EnterFiles(step.step_id.job_id); !entered.ok()) {
    LogError(entered.message());
  }
}

std::string NoticeOf(const absl::StatusOr<MovedOutputs>& moved) {
  if (!moved.ok()) {
    return absl::StrCat(conf->node_name,
                        " cannot share the step's files with the job: ", moved.status().message());
  }
  if (moved->empty()) return "";
  const auto& [path, kept] = *moved->begin();
  return absl::StrCat(
      conf->node_name, " keeps the job's ", path, " as ", kept,
      moved->size() > 1 ? absl::StrCat(", and ", moved->size() - 1, " more like it") : "");
}

void TellUser(const stepd_step_rec_t& step, const std::string& notice) {
  if (notice.empty()) return;
  LogInfo("job ", step.step_id.job_id, ": ", notice);
  if (!step.batch) SendToSrun(step, EscapeControlCharacters(notice));
}

absl::Status TemporaryView::Enter(ContainerDriver& driver, uint32_t job_id) {
  node_mounts_.reset(open("/proc/thread-self/ns/mnt", O_RDONLY | O_CLOEXEC));
  if (!node_mounts_.valid()) return ErrnoError("cannot open the node's mount namespace");
  return driver.EnterFiles(job_id);
}

absl::Status TemporaryView::Leave() {
  const UniqueFd mounts = std::move(node_mounts_);
  if (mounts.valid() && (unshare(CLONE_FS) != 0 || setns(mounts.get(), CLONE_NEWNS) != 0)) {
    return ErrnoError("cannot return to the node's mount namespace");
  }
  return absl::OkStatus();
}

}  // namespace wireup::slurm
