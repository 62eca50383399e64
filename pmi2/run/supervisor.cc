#include "pmi2/run/supervisor.h"

#include <atomic>
#include <cstring>
#include <future>

#include "common/status.h"
#include "pmi2/io/spawn.h"
#include "pmi2/launch/job_settings.h"
#include "pmi2/run/descendants.h"
#include "pmi2/run/local_ranks.h"
#include "pmi2/run/message_queue.h"
#include "pmi2/run/remote_ranks.h"
#include "pmi2/run/signals.h"
#include "wireup/job_leader.h"

namespace wireup::pmi2run {
namespace {

using pmi::JobLeader;

constexpr int kTimeoutStatus = 124;
// How long a job that has run out of time waits for its ranks to end and its output to be read.
constexpr int kLastOutputSeconds = 4;

class Supervisor {
 public:
  explicit Supervisor(const Job& job) : job_(job), line_(job.line), placement_(job.placement) {}

  absl::StatusOr<int> Run(const sigset_t& rank_signal_mask) {
    for (const auto& [name, value] : line_.environment) setenv(name.c_str(), value.c_str(), 1);
    RETURN_IF_ERROR(StartLeader());
    if (line_.timeout_seconds) alarm(*line_.timeout_seconds);
    ASSIGN_OR_RETURN(ranks_, StartRanks(rank_signal_mask));
    Ranks& ranks = *ranks_;

    while (ranks.running()) HandleSignal();
    JobLeader::Outcome outcome;
    Await(InBackground([&] {
      ranks.LeaveJob();
      outcome = leader_->Finish();
    }));
    KillDescendants();
    only_output_left_ = true;
    absl::Status output;
    Await(InBackground([&] { output = ranks.FinishOutput(); }));
    int status = outcome.failure_status ? *outcome.failure_status
                                        : std::max(outcome.spawned_status, StatusOf(ranks.Worst()));
    if (!output.ok()) {
      messages_.Add(std::string(output.message()));
      if (status == 0) status = kOwnFailureStatus;
    }
    Await(InBackground([this] { messages_.WaitUntilEmpty(); }));
    return status;
  }

 private:
  using Done = std::shared_future<void>;

  absl::Status StartLeader() {
    pmi::LeaderOptions leader = {.local = placement_.is_local};
    const char* slurm_job = placement_.uses_allocation ? std::getenv("SLURM_JOB_ID") : nullptr;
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
      if (Ranks* ranks = ranks_) ranks->OnJobFailed();
    };
    leader.spawn = [this](int ranks, const std::string& program) { return Self(ranks, program); };
    pmi::LeaderExtras extras;
    RETURN_IF_ERROR(pmi::ReadExtras(std::getenv, extras));
    extras.timing |= line_.timing;
    std::string error;
    leader_ = JobLeader::Start(std::move(leader), extras, &error);
    return leader_ != nullptr ? absl::OkStatus() : absl::InternalError(error);
  }

  absl::StatusOr<Ranks*> StartRanks(const sigset_t& rank_signal_mask) {
    const Ranks::Events events = {
        .say = [this](std::string line) { messages_.Add(std::move(line)); },
        .cancel = [this](int status) { leader_->Cancel(status); }};
    const bool has_input = !JobLeader::InSpawnedLauncher();
    if (!placement_.is_local) {
      return StartRemoteRanks(job_.words, placement_, leader_->invitation(), has_input, events);
    }
    LocalOptions options = {.agent = {.invitation = leader_->invitation(),
                                      .name = placement_.layout.names[0],
                                      .leader_link = leader_->TakeLocalLink()},
                            .signal_mask = rank_signal_mask,
                            .input = has_input ? STDIN_FILENO : -1};
    for (int rank = 0; rank < std::ssize(placement_.appnums); ++rank) {
      options.agent.tasks.push_back({rank, placement_.appnums[rank]});
    }
    return StartLocalRanks(line_, std::move(options), events);
  }

  // The pmi2run of a spawned job. Its standard input names the node of each rank.
  pmi::LauncherCommand Self(int ranks, const std::string& program) const {
    std::vector<std::string> words = {
        "pmi2run", "-n", absl::StrCat(ranks),
        placement_.uses_allocation ? "--hostfile=/dev/stdin" : "--hosts=localhost"};
    if (line_.label != Label::kNone)
      words.emplace_back(line_.label == Label::kMpich ? "-l" : "--tag-output");
    words.insert(words.end(),
                 {"-wdir", line_.programs[0].directory, "--", program == ":" ? "./:" : program});
    return {OwnPath(), std::move(words), pmi::OwnEnvironment()};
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
      if (placement_.is_local) KillDescendants();
      _exit(128 + signal);
    }
    if (AsksToEnd(signal)) {
      asked_to_end_ = true;
      if (!ranks.running()) leader_->Cancel(128 + signal);  // Only spawned jobs are left.
    }
    if (IsForRanks(signal)) ranks.Signal(signal, IsFromTerminal(info));
  }

  void OnTimeout() {
    if (std::exchange(timed_out_, !only_output_left_)) _exit(kTimeoutStatus);
    if (only_output_left_) return;
    messages_.Add(
        absl::StrCat("the job has run for its ", line_.timeout_seconds.value_or(0), " s"));
    leader_->Cancel(kTimeoutStatus);
    alarm(kLastOutputSeconds);
  }

  int StatusOf(const RankExit& exit) {
    const int status = exit.wait_status;
    // As a shell would say.
    if (WIFSIGNALED(status) && WTERMSIG(status) != SIGPIPE && !asked_to_end_) {
      messages_.Add(absl::StrCat("rank ", exit.rank, ": ", strsignal(WTERMSIG(status))));
    }
    return pmi::ShellStatus(status);
  }

  const Job& job_;
  const CommandLine& line_;
  const Placement& placement_;

  MessageQueue messages_;
  std::unique_ptr<JobLeader> leader_;
  std::atomic<Ranks*> ranks_ = nullptr;
  bool asked_to_end_ = false;
  bool timed_out_ = false;
  bool only_output_left_ = false;
};

}  // namespace

void Supervise(const Job& job, const sigset_t& rank_signal_mask) {
  AdoptOrphans();
  Supervisor supervisor(job);
  const absl::StatusOr<int> status = supervisor.Run(rank_signal_mask);
  if (!status.ok()) Say(status.status().message());
  // If ranks have been started, our parent inherits and kills them.
  _exit(status.value_or(kOwnFailureStatus));
}

}  // namespace wireup::pmi2run
