// Takes a step's question (srun_outputs.h) to srun's node, and answers it there.
//
// It climbs a tree of the step's slurmds, each of which passes on one for many. The first node
// finds srun's node, and asks there.

#ifndef WIREUP_SLURM_PLUGINS_CONTAINER_SRUN_RELAY_H_
#define WIREUP_SLURM_PLUGINS_CONTAINER_SRUN_RELAY_H_

#include <future>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "common/unique_fd.h"
#include "drivers/container_driver.h"
#include "slurm_plugins/container/mailbox.h"
#include "slurm_plugins/container/srun_question.pb.h"

namespace wireup::slurm {

// What the user must be told, once srun's outputs are kept. After an error, ask again.
using Notice = absl::StatusOr<std::string>;

// `cancel_fd` is as for Mailbox::Receive. Thread-safe.
Notice AnswerOrPassOn(ContainerDriver& driver, SrunQuestion question, int cancel_fd = -1);

// In slurmd: does that for other processes. `driver` must never be destroyed.
class SrunRelay {
 public:
  explicit SrunRelay(ContainerDriver& driver);
  // Waits for the replies that are under way, unless they hang.
  ~SrunRelay();

 private:
  void Serve(ContainerDriver& driver);

  const absl::StatusOr<Mailbox> mailbox_;
  const std::shared_ptr<const UniqueFd> cancel_;  // An eventfd.
  std::vector<std::future<void>> replies_;        // Only `thread_` changes this.
  std::thread thread_;
};

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_CONTAINER_SRUN_RELAY_H_
