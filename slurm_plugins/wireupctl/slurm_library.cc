#include "slurm_plugins/wireupctl/slurm_library.h"

#include <algorithm>
#include <span>

#include "absl/strings/str_cat.h"
#include "common/hostlist.h"
#include "common/status.h"
#include "slurm_plugins/mpi/status_socket.h"
#include "slurm_plugins/wireupctl/plugin_search.h"
// Slurm's headers come last.
#include "slurm_plugins/support/compat.h"

namespace wireup::wireupctl {
namespace {

size_t CountHosts(const char* hostlist) {
  const auto hosts = ExpandHostlist(absl::NullSafeStringView(hostlist));
  return hosts.ok() ? hosts->size() : 0;
}

}  // namespace

absl::StatusOr<SlurmLibrary> SlurmLibrary::Load() {
  const SlurmConf site = SlurmConf::Load(SlurmConf::DefaultPath()).value_or(SlurmConf());
  const std::string path = PluginSearch(site, Installation::Find()).SlurmLibraryPath();
  // Slurm's plugins take their symbols from it.
  void* handle = dlopen(path.c_str(), RTLD_LAZY | RTLD_GLOBAL);
  if (handle == nullptr) return absl::NotFoundError(absl::StrCat("cannot load Slurm: ", dlerror()));
  const auto version = FROM_SLURM(handle, slurm_api_version)();
  if (version >> 8 != SLURM_API_VERSION >> 8) {
    return absl::FailedPreconditionError(
        absl::StrCat(path, " is not of Slurm " SLURM_VERSION_STRING));
  }
  FROM_SLURM(handle, slurm_init)(nullptr);
  return SlurmLibrary(handle);
}

absl::StatusOr<std::vector<RunningStep>> SlurmLibrary::StepsOf(uint32_t job) const {
  job_step_info_response_msg_t* reply = nullptr;
  if (slurm::LoadSteps(FROM_SLURM(handle_, slurm_get_job_steps), job, &reply) != SLURM_SUCCESS) {
    const int cause = errno;
    return absl::UnknownError(
        absl::StrCat("job ", job, ": ", FROM_SLURM(handle_, slurm_strerror)(cause)));
  }
  std::vector<RunningStep> steps;
  for (const job_step_info_t& info : std::span(reply->job_steps, reply->job_step_count)) {
    const slurm_step_id_t& id = info.step_id;
    if (id.job_id != job || id.step_id > SLURM_MAX_NORMAL_STEP_ID || info.nodes == nullptr ||
        info.srun_host == nullptr ||
        std::ranges::count(steps, id.step_id, &RunningStep::step) > 0) {
      continue;
    }
    steps.push_back({job, id.step_id, id.step_het_comp, info.user_id, info.nodes, info.srun_host});
  }
  FROM_SLURM(handle_, slurm_free_job_step_info_response_msg)(reply);
  std::ranges::sort(steps, {}, &RunningStep::step);
  return steps;
}

bool SlurmLibrary::SendToAgents(const RunningStep& step, const std::string& message) const {
  std::string path = slurm::StatusSocketPath(FROM_SLURM(handle_, slurm_conf).slurmd_spooldir,
                                             step.job, step.step, step.component);
  // Slurm replaces it with the list of those that failed.
  char* nodes = FROM_SLURM(handle_, xstrdup)(step.nodes.c_str());
  const int result =
      FROM_SLURM(handle_, slurm_forward_data)(&nodes, path.data(), message.size(), message.data());
  return result == SLURM_SUCCESS || CountHosts(nodes) < CountHosts(step.nodes.c_str());
}

pmi::PortRange SlurmLibrary::SrunPorts() const {
  const uint16_t* ports = FROM_SLURM(handle_, slurm_conf).srun_port_range;
  return ports == nullptr ? pmi::PortRange() : pmi::PortRange{ports[0], ports[1]};
}

}  // namespace wireup::wireupctl
