#include "pmi2/run/rank_variables.h"

#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/hostlist.h"

namespace wireup::pmi2run {
namespace {

// As in "4(x2),3".
std::string RanksPerNode(const pmi::Layout& layout) {
  std::vector<int> counts(layout.names.size());
  for (const int node : layout.node_of_rank) ++counts[node];
  std::vector<std::string> runs;
  for (auto run = counts.begin(); run != counts.end();) {
    const auto end = std::find_if(run, counts.end(), [run](int count) { return count != *run; });
    runs.push_back(absl::StrCat(*run, end - run > 1 ? absl::StrCat("(x", end - run, ")") : ""));
    run = end;
  }
  return absl::StrJoin(runs, ",");
}

}  // namespace

NamedValues NodeVariables(const pmi::Layout& layout, int node,
                          std::span<const pmi::TaskPlace> tasks, bool with_slurms) {
  const std::string size = absl::StrCat(layout.node_of_rank.size());
  const std::string local_size = absl::StrCat(tasks.size());
  NamedValues values = {{"OMPI_COMM_WORLD_SIZE", size},
                        {"OMPI_WORLD_SIZE", size},
                        {"OMPI_COMM_WORLD_LOCAL_SIZE", local_size},
                        {"OMPI_WORLD_LOCAL_SIZE", local_size}};
  if (!with_slurms) return values;
  const std::string ranks = absl::StrJoin(
      tasks, ",", [](std::string* text, pmi::TaskPlace task) { absl::StrAppend(text, task.rank); });
  // JAX and others take the first node of the list for that of rank 0.
  values.insert(values.end(), {{"SLURM_STEP_NODELIST", RangedHostlist(layout.names)},
                               {"SLURM_STEP_NUM_NODES", absl::StrCat(layout.names.size())},
                               {"SLURM_STEP_NUM_TASKS", size},
                               {"SLURM_STEP_TASKS_PER_NODE", RanksPerNode(layout)},
                               {"SLURM_NTASKS", size},
                               {"SLURM_NPROCS", size},
                               {"SLURM_NODEID", absl::StrCat(node)},
                               {"SLURM_GTIDS", ranks}});
  return values;
}

NamedValues RankVariables(int rank, int local_rank, bool with_slurms) {
  const std::string global = absl::StrCat(rank);
  const std::string local = absl::StrCat(local_rank);
  NamedValues values = {{"OMPI_COMM_WORLD_RANK", global},
                        {"OMPI_COMM_WORLD_LOCAL_RANK", local},
                        {"OMPI_COMM_WORLD_NODE_RANK", local}};
  if (!with_slurms) return values;
  values.insert(values.end(), {{"SLURM_PROCID", global},
                               {"SLURM_LOCALID", local},
                               {"SLURM_TASK_PID", absl::StrCat(getpid())}});
  return values;
}

}  // namespace wireup::pmi2run
