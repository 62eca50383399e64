#ifndef WIREUP_PMI2_PMIX_TASK_CPUS_H_
#define WIREUP_PMI2_PMIX_TASK_CPUS_H_

#include <sys/types.h>

#include <atomic>
#include <cstddef>
#include <span>
#include <string>

#include "absl/status/status.h"

namespace wireup::pmi {

// Asks the kernel where a node's tasks are bound. A launcher may bind a task at any time before it
// executes its program. Thread-compatible.
class TaskCpus {
 public:
  TaskCpus() = default;
  TaskCpus(const TaskCpus&) = delete;
  ~TaskCpus();

  absl::Status Open(size_t tasks);

  // For the task's own process, between fork and exec.
  void EnterTask(int task) const;

  // Whether the task has yet to execute its program.
  bool IsStarting(int task) const;

  // As in "0-3,8". Empty if the task does not run.
  std::string ListOf(int task) const;

 private:
  std::span<std::atomic<pid_t>> processes_;  // In memory that the tasks share until they execute.
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_PMIX_TASK_CPUS_H_
