#include "slurm_plugins/container/node_facts.h"

#include <algorithm>
#include <cerrno>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/types/span.h"
#include "common/file.h"
#include "common/hostlist.h"
#include "common/settings.h"
#include "common/unique_fd.h"
#include "slurm_plugins/support/plugin.h"
// Slurm's headers come last.
#include "slurm_plugins/support/compat.h"

namespace wireup::slurm {
namespace {

// A killed slurmstepd leaves its socket behind.
bool Answers(step_loc_t& step) {
  return UniqueFd(
             stepd_connect(step.directory, step.nodename, &step.step_id, &step.protocol_version))
      .valid();
}

std::set<uint32_t> JobsWithAStep(absl::FunctionRef<bool(step_loc_t&)> wanted) {
  std::set<uint32_t> jobs;
  auto* steps = stepd_available(conf->spooldir, conf->node_name);
  if (steps == nullptr) return jobs;
  auto* cursor = list_iterator_create(steps);
  while (auto* step = static_cast<step_loc_t*>(list_next(cursor))) {
    const uint32_t job_id = step->step_id.job_id;
    if (!jobs.contains(job_id) && wanted(*step)) jobs.insert(job_id);
  }
  list_iterator_destroy(cursor);
  list_destroy(steps);
  return jobs;
}

bool MayRunHere(const job_info_t& job) {
  const uint32_t state = job.job_state & JOB_STATE_BASE;
  if (state != JOB_RUNNING && state != JOB_SUSPENDED) return false;
  if (job.nodes == nullptr) return true;
  const absl::StatusOr<std::vector<std::string>> nodes = ExpandHostlist(job.nodes);
  return !nodes.ok() || std::ranges::find(*nodes, conf->node_name) != nodes->end();
}

using JobRecords = std::unique_ptr<job_info_msg_t, void (*)(job_info_msg_t*)>;

// Null on failure, with errno set. The id of an array or a heterogeneous job brings its relatives.
JobRecords AskForJob(uint32_t job_id) {
  job_info_msg_t* reply = nullptr;
  const bool loaded = LoadJob(&reply, job_id, SHOW_ALL | SHOW_LOCAL) == SLURM_SUCCESS;
  return {loaded ? reply : nullptr, slurm_free_job_info_msg};
}

absl::Span<const job_info_t> JobsIn(const JobRecords& records) {
  return {records->job_array, records->record_count};
}

// What slurmstepd, and Slurm's commands in a job, must find.
std::vector<std::string> SchedulerPaths() {
  std::vector<std::string> paths =
      absl::StrSplit(absl::NullSafeStringView(slurm_conf.plugindir), ':', absl::SkipEmpty());
  paths.push_back(ParentDirectory(ConfigurationPath(kSettingsFileName)));
  for (const char* script : {slurm_conf.task_prolog, slurm_conf.task_epilog}) {
    if (script != nullptr) paths.emplace_back(script);
  }
  for (absl::string_view option :
       absl::StrSplit(absl::NullSafeStringView(slurm_conf.authinfo), ',')) {
    if (absl::ConsumePrefix(&option, "socket=") || absl::StartsWith(option, "/")) {
      paths.emplace_back(option);
    }
  }
  return paths;
}

}  // namespace

absl::StatusOr<ContainerDriver::Context> DescribeNode() {
  if (NodeConfiguration() == nullptr || conf->spooldir == nullptr) {
    return absl::FailedPreconditionError("only slurmd and slurmstepd can use this plugin");
  }
  return ContainerDriver::Context{
      .state_directory = conf->spooldir,
      .settings_path = ConfigurationPath(kSettingsFileName),
      .node_name = std::string(absl::NullSafeStringView(conf->node_name)),
      .scheduler_paths = SchedulerPaths()};
}

bool StartedBefore(uint32_t job_id, time_t time) {
  const JobRecords records = AskForJob(job_id);
  return records != nullptr && std::ranges::any_of(JobsIn(records), [&](const job_info_t& job) {
           return JobIdOf(job) == job_id && job.start_time < time;
         });
}

bool EveryJobHasAnExternStep() { return (slurm_conf.prolog_flags & PROLOG_FLAG_CONTAIN) != 0; }

std::set<uint32_t> JobsWithSteps() { return JobsWithAStep(Answers); }

std::set<uint32_t> JobsWithSockets() {
  return JobsWithAStep([](step_loc_t&) { return true; });
}

bool HasOrdinarySteps(uint32_t job_id) {
  const auto is_ordinary = [job_id](step_loc_t& step) {
    return step.step_id.job_id == job_id && step.step_id.step_id != SLURM_EXTERN_CONT &&
           Answers(step);
  };
  return !JobsWithAStep(is_ordinary).empty();
}

bool IsOverOnThisNode(uint32_t job_id) {
  const auto is_its = [job_id](step_loc_t& step) {
    return step.step_id.job_id == job_id && Answers(step);
  };
  if (!JobsWithAStep(is_its).empty()) return false;
  const JobRecords records = AskForJob(job_id);
  if (records == nullptr) return errno == ESLURM_INVALID_JOB_ID;
  return std::ranges::none_of(JobsIn(records), [job_id](const job_info_t& job) {
    return JobIdOf(job) == job_id && MayRunHere(job);
  });
}

}  // namespace wireup::slurm
