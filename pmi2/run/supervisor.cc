#include "pmi2/run/supervisor.h"

#include <atomic>
#include <cstring>
#include <future>
#include <thread>

#include "common/spawn.h"
#include "common/status.h"
#include "pmi2/launch/job_settings.h"
#include "pmi2/run/descendants.h"
#include "pmi2/run/local_ranks.h"
#include "pmi2/run/message_queue.h"
#include "pmi2/run/placement.h"
#include "pmi2/run/rank_output.h"
#include "pmi2/run/remote_ranks.h"
#include "pmi2/run/signals.h"
#include "wireup/job_leader.h"

namespace wireup::pmi2run {
namespace {

using pmi::JobLeader;

constexpr int kUsageStatus = 2;
constexpr int kTimeoutStatus = 124;
// How long a job that has run out of time waits for its ranks to end and its output to be read.
constexpr int kLastOutputSeconds = 4;
// After a rank has failed, the others have this long to end by themselves.
constexpr std::chrono::seconds kFailureGrace(2);

std::string Describe(const RankExit& exit) {
  const int status = exit.wait_status;
  // As a shell would say.
  if (WIFSIGNALED(status))
    return absl::StrCat("rank ", exit.rank, ": ", strsignal(WTERMSIG(status)));
  return absl::StrCat("rank ", exit.rank, " exited with status ", WEXITSTATUS(status));
}

bool Crashed(const RankExit& exit) {
  return WIFSIGNALED(exit.wait_status) && WTERMSIG(exit.wait_status) != SIGPIPE;
}

proto::Plan MakePlan(const Job& job, const Placement& placement) {
  proto::Plan plan;
  for (const Program& program : job.line.programs) {
    proto::Plan::Program& planned = *plan.add_programs();
    for (const std::string& word : program.arguments) planned.add_arguments(word);
    for (const std::string& entry : program.environment) planned.add_variables(entry);
    planned.set_directory(program.directory);
    planned.set_search_path(program.search_path);
  }
  for (const int appnum : placement.appnums) {
    plan.mutable_programs(appnum)->set_ranks(plan.programs(appnum).ranks() + 1);
  }
  plan.set_layout(pmi::EncodeLayout(placement.layout).SerializeAsString());
  for (const std::string& cpus : placement.cpus) plan.add_cpus(cpus);
  const bool is_spawned = JobLeader::InSpawnedLauncher();
  // A lone rank may be mpirun, which refuses to start if it finds this variable.
  if (!is_spawned && placement.appnums.size() > 1) {
    int64_t slots = 0;
    for (const pmi::NodeSlots& node : placement.slots) slots += node.count;
    plan.add_variables(
        absl::StrCat("OMPI_UNIVERSE_SIZE=", std::max(slots, std::ssize(placement.appnums))));
  }
  for (const std::string& entry : job.line.environment) plan.add_variables(entry);
  plan.set_input_rank(is_spawned ? -1 : job.line.input_rank);
  // A task that runs a job of its own keeps the variables of the srun that started it.
  plan.set_sets_slurm_variables(!job.here.allocation.empty() &&
                                (job.hosts.uses_allocation || !job.here.in_task));
  return plan;
}

class Supervisor {
 public:
  explicit Supervisor(const Job& job) : job_(job), line_(job.line) {}

  absl::StatusOr<int> Run(const sigset_t& rank_signal_mask) {
    if (line_.timeout_seconds) alarm(*line_.timeout_seconds);
    absl::StatusOr<Placement> placement = Place(
        line_, job_.here, job_.hosts, [this](const auto& nodes) { return DescribeNodes(nodes); });
    if (absl::IsInvalidArgument(placement.status()) ||
        absl::IsResourceExhausted(placement.status())) {
      return Misuse(placement.status());
    }
    ASSIGN_OR_RETURN(placement_, std::move(placement));
    if (line_.shows_allocation) WriteOutput(STDOUT_FILENO, AllocationReport(placement_));
    if (line_.shows_map) WriteOutput(STDOUT_FILENO, MapReport(line_, placement_));
    if (line_.shows_bindings) WriteOutput(STDERR_FILENO, BindingReport(placement_));
    if (!line_.launches) return 0;
    RETURN_IF_ERROR(StartRanks(rank_signal_mask));
    while (ranks_.load()->running()) HandleSignal();
    return Finish();
  }

 private:
  using Done = std::shared_future<void>;

  Ranks::Events Events() {
    return {.say = [this](std::string line) { messages_.Add(std::move(line)); },
            .cancel = [this](int status) { Cancel(status); },
            .failed = [this](RankExit exit) { OnRankFailed(exit); },
            .output =
                [this](int rank, int destination, absl::string_view text) {
                  return output_.Write(rank, destination, text);
                }};
  }

  absl::Status StartSrunIfNeeded(const std::vector<std::string>& nodes) {
    if (remote_ != nullptr || !job_.hosts.uses_allocation || nodes == std::vector{job_.here.node}) {
      return absl::OkStatus();
    }
    *job_.has_srun = 1;
    ASSIGN_OR_RETURN(remote_, RemoteRanks::Start(nodes, Events()));
    ranks_ = remote_;
    return absl::OkStatus();
  }

  absl::StatusOr<Topologies> DescribeNodes(const std::vector<std::string>& nodes) {
    RETURN_IF_ERROR(StartSrunIfNeeded(nodes));
    if (remote_ != nullptr) {
      absl::StatusOr<Topologies> topologies;
      Await(InBackground([&] { topologies = remote_->Describe(); }));
      return topologies;
    }
    ASSIGN_OR_RETURN(const proto::Topology description, Topology::Describe());
    ASSIGN_OR_RETURN(Topology topology, Topology::From(description));
    return Topologies{{nodes[0], std::make_shared<Topology>(std::move(topology))}};
  }

  absl::Status StartRanks(const sigset_t& rank_signal_mask) {
    // The job's variables are not for srun, but they are for the leader and for spawned jobs.
    RETURN_IF_ERROR(StartSrunIfNeeded(placement_.layout.names));
    plan_ = MakePlan(job_, placement_);
    for (const std::string& entry : plan_.variables()) SetVariable(entry);
    RETURN_IF_ERROR(StartLeader());
    JobLeader& leader = *leader_;
    plan_.set_invitation(leader.invitation());
    if (remote_ != nullptr) {
      remote_->Launch(std::move(plan_));
      return absl::OkStatus();
    }
    LocalOptions options = {
        .agent = {.name = placement_.layout.names[0], .leader_link = leader.TakeLocalLink()},
        .signal_mask = rank_signal_mask,
        .input = STDIN_FILENO};
    ASSIGN_OR_RETURN(ranks_,
                     StartLocalRanks(plan_, placement_.layout, std::move(options), Events()));
    return absl::OkStatus();
  }

  absl::Status StartLeader() {
    pmi::LeaderOptions leader = {.local = remote_ == nullptr};
    const char* slurm_job = job_.hosts.uses_allocation ? std::getenv("SLURM_JOB_ID") : nullptr;
    leader.job = {.id = absl::StrCat(getpid(), ".", slurm_job == nullptr ? "0" : slurm_job),
                  .slots = placement_.slots,
                  .policy = {.oversubscribe = !line_.universe_size || line_.oversubscribe}};
    for (const std::string& name : placement_.layout.names) leader.job.nodes.push_back({name});
    for (int rank = 0; rank < std::ssize(placement_.appnums); ++rank) {
      leader.job.nodes[placement_.layout.node_of_rank[rank]].ranks.push_back(rank);
    }
    RETURN_IF_ERROR(pmi::ReadPolicy(std::getenv, leader.job.policy));
    leader.report = [this](const std::string& line, bool /*is_error*/) { messages_.Add(line); };
    leader.on_failure = [this] {
      is_ending_ = true;
      if (Ranks* ranks = ranks_) ranks->OnJobFailed();
    };
    leader.spawn = [this](int ranks, const std::string& program) { return Self(ranks, program); };
    pmi::LeaderExtras extras;
    RETURN_IF_ERROR(pmi::ReadExtras(std::getenv, extras));
    extras.timing |= line_.timing;
    ends_on_failure_ = leader.job.policy.end_on_early_exit && !extras.fault_tolerant;
    std::string error;
    leader_ = JobLeader::Start(std::move(leader), extras, &error).release();
    return leader_ != nullptr ? absl::OkStatus() : absl::InternalError(error);
  }

  // Gives the job's status, once no rank is running.
  int Finish() {
    is_ending_ = true;
    Ranks& ranks = *ranks_;
    JobLeader::Outcome outcome;
    Await(InBackground([&] {
      ranks.LeaveJob();
      outcome = leader_.load()->Finish();
    }));
    const RankExit worst = ranks.Worst();
    if (!outcome.failure_status && Crashed(worst) && !asked_to_end_) messages_.Add(Describe(worst));
    const int of_ranks = EndsOnAnyStatus() && first_failure_ != 0
                             ? first_failure_.load()
                             : pmi::ShellStatus(worst.wait_status);
    int status = outcome.failure_status.value_or(std::max(outcome.spawned_status, of_ranks));
    if (status != 0 || outcome.failure_status || asked_to_end_) KillDescendants();
    only_output_left_ = true;
    Await(InBackground([&] { ranks.FinishOutput(); }));
    if (!output_.status().ok()) {
      messages_.Add(std::string(output_.status().message()));
      if (status == 0) status = kOwnFailureStatus;
    }
    Await(InBackground([this] { messages_.WaitUntilEmpty(); }));
    return status;
  }

  bool EndsOnAnyStatus() const {
    return line_.ends_on_nonzero_status.value_or(line_.FollowsOpenMpi());
  }

  // The agents end a job whose ranks speak PMI. This is for the others, and for ranks that have
  // finalized. Both launchers end the job after a crash, and mpirun after any status but 0.
  void OnRankFailed(RankExit exit) {
    const bool ends_job = WIFSIGNALED(exit.wait_status) ? Crashed(exit) : EndsOnAnyStatus();
    int none = 0;
    if (!ends_job || !ends_on_failure_ ||
        !first_failure_.compare_exchange_strong(none, pmi::ShellStatus(exit.wait_status))) {
      return;
    }
    std::thread([this, exit] {
      std::this_thread::sleep_for(kFailureGrace);
      if (is_ending_ || asked_to_end_) return;
      messages_.Add(Describe(exit));
      Cancel(first_failure_);
    }).detach();
  }

  // Before there is a leader, no rank has started, and the nodes end when they lose their input.
  void Cancel(int status) {
    if (JobLeader* leader = leader_) return leader->Cancel(status);
    remote_->Signal(SIGTERM, /*ranks_have_it=*/false);
    messages_.WaitUntilEmpty();
    _exit(status);
  }

  // The pmi2run of a spawned job. Its standard input names the node of each rank.
  pmi::LauncherCommand Self(int ranks, const std::string& program) const {
    const bool spans = job_.hosts.uses_allocation;
    std::vector<std::string> words = {"pmi2run", "-n", absl::StrCat(ranks),
                                      spans ? "-f=/dev/stdin" : "-hosts=localhost",
                                      "-prepend-pattern=" + line_.output.label};
    words.insert(words.end(),
                 {"-wdir", line_.programs[0].directory, "--", program == ":" ? "./:" : program});
    return {OwnPath(), std::move(words), OwnEnvironment()};
  }

  // Whatever can block has a thread of its own, so that signals are always heard.
  template <typename Work>
  static Done InBackground(Work work) {
    std::promise<void> promise;
    Done done = promise.get_future();
    std::thread([work = std::move(work), promise = std::move(promise)]() mutable {
      work();
      promise.set_value();
      kill(getpid(), SIGCHLD);
    }).detach();
    return done;
  }

  void Await(const Done& done) {
    while (done.wait_for(std::chrono::seconds(0)) != std::future_status::ready) HandleSignal();
  }

  void HandleSignal() {
    const sigset_t awaited = AwaitedSignals();
    siginfo_t info;
    const int signal = sigwaitinfo(&awaited, &info);
    if (signal < 0) return;
    Ranks& ranks = *ranks_;
    if (signal == SIGCHLD) {
      return ReapChildren([&](pid_t pid, int status) { ranks.OnChildExit(pid, status); });
    }
    if (signal == SIGALRM && info.si_code == SI_KERNEL) return OnTimeout();
    if (signal == kOrphanedSignal || (AsksToEnd(signal) && only_output_left_)) {
      // Killing srun would leave its ranks running. They end when it loses its input.
      if (remote_ == nullptr) KillDescendants();
      _exit(128 + signal);
    }
    if (AsksToEnd(signal)) {
      asked_to_end_ = true;
      // The ranks have yet to start, or only spawned jobs are left.
      if (leader_ == nullptr || !ranks.running()) Cancel(128 + signal);
    }
    if (IsForRanks(signal) && leader_ != nullptr) ranks.Signal(signal, IsFromTerminal(info));
  }

  void OnTimeout() {
    if (std::exchange(timed_out_, !only_output_left_)) _exit(kTimeoutStatus);
    if (only_output_left_) return;
    messages_.Add(
        absl::StrCat("the job has run for its ", line_.timeout_seconds.value_or(0), " s"));
    alarm(kLastOutputSeconds);
    Cancel(kTimeoutStatus);
  }

  const Job& job_;
  const CommandLine& line_;
  Placement placement_;
  proto::Plan plan_;
  RankOutput output_{line_.output, placement_.layout,
                     absl::StrCat("pmi2run-", job_.here.host, "-", getpid(), "@1")};

  MessageQueue messages_;
  // These live until the process exits.
  std::atomic<JobLeader*> leader_ = nullptr;
  std::atomic<Ranks*> ranks_ = nullptr;
  RemoteRanks* remote_ = nullptr;  // The same, if the ranks are behind srun.

  std::atomic<bool> ends_on_failure_ = false;
  std::atomic<int> first_failure_ = 0;  // Its exit status.
  std::atomic<bool> is_ending_ = false;
  std::atomic<bool> asked_to_end_ = false;
  bool timed_out_ = false;
  bool only_output_left_ = false;
};

}  // namespace

int Misuse(const absl::Status& problem) {
  Say(absl::StrCat(problem.message(), " (see pmi2run --help)"));
  return kUsageStatus;
}

void Supervise(const Job& job, const sigset_t& rank_signal_mask) {
  AdoptOrphans();
  Supervisor supervisor(job);
  const absl::StatusOr<int> status = supervisor.Run(rank_signal_mask);
  if (!status.ok()) Say(status.status().message());
  // If ranks have been started, our parent inherits and kills them.
  _exit(status.value_or(kOwnFailureStatus));
}

}  // namespace wireup::pmi2run
