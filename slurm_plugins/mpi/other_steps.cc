#include "slurm_plugins/mpi/other_steps.h"

#include <map>
#include <span>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/hostlist.h"
#include "slurm_plugins/mpi/status_socket.h"
// Slurm's headers come last.
#include "slurm_plugins/support/compat.h"

namespace wireup::slurm {
namespace {

// Whether some node took it.
bool Forward(const std::string& hostlist, std::string path, const std::string& message) {
  // Slurm replaces it with the list of those that failed.
  char* nodes = xstrdup(hostlist.c_str());
  const bool taken =
      slurm_forward_data(&nodes, path.data(), message.size(), message.data()) == SLURM_SUCCESS ||
      CountHosts(nodes) < CountHosts(hostlist.c_str());
  xfree(nodes);
  return taken;
}

// One agent is enough, but the first node's may have ended with its tasks.
bool Deliver(const std::string& hostlist, const std::string& path, const std::string& message) {
  const auto nodes = ExpandHostlist(hostlist);
  return nodes.ok() && !nodes->empty() &&
         (Forward(nodes->front(), path, message) ||
          (nodes->size() > 1 && Forward(hostlist, path, message)));
}

}  // namespace

std::vector<pmi::OtherStep> ListSteps(uint32_t job) {
  job_step_info_response_msg_t* reply = nullptr;
  if (LoadSteps(slurm_get_job_steps, job, &reply) != SLURM_SUCCESS) return {};
  std::map<uint32_t, pmi::OtherStep> by_number;
  for (const job_step_info_t& info : std::span(reply->job_steps, reply->job_step_count)) {
    const slurm_step_id_t& id = info.step_id;
    if (id.job_id != job || id.step_id > SLURM_MAX_NORMAL_STEP_ID || info.nodes == nullptr ||
        info.srun_host == nullptr) {
      continue;
    }
    const std::string path =
        StatusSocketPath(slurm_conf.slurmd_spooldir, job, id.step_id, id.step_het_comp);
    by_number[id.step_id] = {absl::StrCat(job, ".", id.step_id), info.srun_host,
                             [nodes = std::string(info.nodes), path](const std::string& message) {
                               return Deliver(nodes, path, message);
                             }};
  }
  slurm_free_job_step_info_response_msg(reply);
  std::vector<pmi::OtherStep> steps;
  steps.reserve(by_number.size());
  for (auto& [number, step] : by_number) steps.push_back(std::move(step));
  return steps;
}

}  // namespace wireup::slurm
