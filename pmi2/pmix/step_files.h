#ifndef WIREUP_PMI2_PMIX_STEP_FILES_H_
#define WIREUP_PMI2_PMIX_STEP_FILES_H_

#include <set>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "common/unique_fd.h"
#include "wireup/node_agent.h"

namespace wireup::pmi {

// The files of a node's PMIx clients, which go when this is destroyed. The agent sees to them
// because the host may be killed with the tasks. Thread-compatible.
class StepFiles {
 public:
  // `options` must outlive it. `first_rank` tells two agents of a step on one node apart.
  StepFiles(const PmixOptions& options, int first_rank);
  ~StepFiles();

  absl::Status Open();

  // The host's own part of PmixOptions::server_directory, or empty. Open makes it.
  const std::string& host_directory() const { return host_directory_; }

  // For one task's own process, between fork and exec. The launcher may have given the job its own
  // /tmp and /dev/shm, and then only a task can open them.
  void ShareTaskView() const;

  // Makes the step's folder, and gives its path as the tasks see it. Empty if it cannot be made.
  std::string MakeDirectory();

  // It is removed only if it lies in /dev/shm and is the user's.
  void RemoveLater(absl::string_view path);

 private:
  const PmixOptions& options_;
  std::string host_directory_;
  UniqueFd from_task_;
  UniqueFd task_end_;
  UniqueFd temporary_;  // These two are opened by MakeDirectory.
  UniqueFd shared_memory_;
  std::string directory_name_;
  std::set<std::string> shared_memory_names_;
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_PMIX_STEP_FILES_H_
