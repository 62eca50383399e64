#include "pmi2/pmix/host/own_job.h"

#include <algorithm>

#include "common/status.h"

namespace wireup::pmi {

absl::StatusOr<OwnJob> OwnJob::From(const proto::pmix::Setup& setup) {
  proto::Job job;
  proto::Layout layout;
  if (!job.ParseFromString(setup.job()) || !layout.ParseFromString(setup.layout())) {
    return absl::DataLossError("the agent sent a garbled job");
  }
  OwnJob own = {.job = job,
                .namespaces = Namespaces(job),
                .name = Namespaces(job).OfJob(job.id()),
                .tasks = {setup.tasks().begin(), setup.tasks().end()},
                .program_of_rank = {setup.program_of_rank().begin(), setup.program_of_rank().end()},
                .store_directory = setup.store_directory()};
  ASSIGN_OR_RETURN(own.layout, DecodeLayout(layout));
  own.program_of_rank.resize(own.layout.node_of_rank.size());
  for (int task = 0; task < std::ssize(own.tasks); ++task) {
    const uint32_t rank = own.tasks[task].rank();
    if (rank >= own.program_of_rank.size()) return absl::DataLossError("a task has no place");
    own.task_of_rank[rank] = task;
    own.program_of_rank[rank] = static_cast<int>(own.tasks[task].appnum());
  }
  own.shares_node = std::ranges::count(own.layout.names, own.layout.names[own.node()]) > 1;
  return own;
}

std::optional<int> OwnJob::TaskOf(uint32_t rank) const {
  const auto found = task_of_rank.find(rank);
  return found == task_of_rank.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace wireup::pmi
