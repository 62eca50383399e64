#include "slurm_plugins/wireupctl/slurm_library.h"

#include <algorithm>
#include <span>

#include "absl/functional/function_ref.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/hostlist.h"
#include "common/status.h"
#include "slurm_plugins/mpi/status_socket.h"
#include "slurm_plugins/wireupctl/plugin_search.h"
// Slurm's headers come last.
#include "slurm_plugins/support/compat.h"

namespace wireup::wireupctl {
namespace {

absl::Status JobError(void* handle, uint32_t job) {
  const int cause = errno;
  return absl::UnknownError(
      absl::StrCat("job ", job, ": ", FROM_SLURM(handle, slurm_strerror)(cause)));
}

// Slurm answers for a job with all the jobs of its array or heterogeneous job.
absl::StatusOr<uint32_t> FindMember(void* handle, uint32_t job,
                                    absl::FunctionRef<bool(const job_info_t&)> matches) {
  job_info_msg_t* reply = nullptr;
  if (slurm::LoadJob(&reply, job, SHOW_ALL, FROM_SLURM(handle, slurm_load_job)) != SLURM_SUCCESS)
    return JobError(handle, job);
  absl::StatusOr<uint32_t> member =
      absl::NotFoundError(absl::StrCat("no such part of job ", job, " has started"));
  for (const job_info_t& info : std::span(reply->job_array, reply->record_count)) {
    if (matches(info)) member = slurm::JobIdOf(info);
  }
  FROM_SLURM(handle, slurm_free_job_info_msg)(reply);
  return member;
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

absl::StatusOr<uint32_t> SlurmLibrary::FindJob(const std::string& name) const {
  const size_t mark = name.find_first_of("_+");
  const bool is_plain = mark == std::string::npos;
  uint32_t job = 0;
  uint32_t part = 0;
  if (!absl::SimpleAtoi(name.substr(0, mark), &job) || job == 0 ||
      (!is_plain && !absl::SimpleAtoi(name.substr(mark + 1), &part))) {
    return absl::InvalidArgumentError(
        absl::StrCat(name, " is not a job's number as squeue prints it, such as 7, 7_1 or 7+1"));
  }
  if (is_plain) return job;
  return FindMember(handle_, job, [=, in_array = name[mark] == '_'](const job_info_t& info) {
    return in_array ? info.array_job_id == job && info.array_task_id == part
                    : info.het_job_id == job && info.het_job_offset == part;
  });
}

absl::StatusOr<std::vector<RunningStep>> SlurmLibrary::StepsOf(uint32_t job) const {
  job_step_info_response_msg_t* reply = nullptr;
  if (slurm::LoadSteps(FROM_SLURM(handle_, slurm_get_job_steps), job, &reply) != SLURM_SUCCESS) {
    return JobError(handle_, job);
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
