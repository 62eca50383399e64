#include "wireup/job_leader.h"

#include <csignal>
#include <cstdlib>
#include <thread>

#include "common/log.h"
#include "common/periodic_thread.h"
#include "common/status.h"
#include "pmi2/core/leader/leader.h"
#include "pmi2/core/spawn_request.h"
#include "pmi2/io/inquiry.h"
#include "pmi2/io/invitation.h"
#include "pmi2/io/launchers.h"
#include "pmi2/io/links.h"
#include "pmi2/io/ticker.h"

namespace wireup::pmi {
namespace {

using Duration = EventLoop::Duration;

// How long the agents' last messages may take once the tasks have exited.
constexpr Duration kLinger(1000);

constexpr size_t kLinkMemoryBudget = size_t{1} << 30;

// The keys with which a leader is dialled.
enum Key : uint8_t { kInvitationKey, kLinkKey, kStepKey };

void FillDefaults(LeaderOptions& options) {
  if (!options.on_failure) options.on_failure = [] {};
  if (!options.launch_failure) options.launch_failure = [](int) { return ""; };
  if (!options.report) {
    options.report = [](const std::string& line, bool is_error) {
      Log(is_error ? LogLevel::kError : LogLevel::kInfo, line);
    };
  }
}

// A spawned job is the one that its spawner describes, on the nodes where it was launched.
absl::StatusOr<proto::Job> Adopt(proto::Job adopted, const proto::Job& launched) {
  if (SpawnedRanks(adopted.spawn()) != launched.size()) {
    return absl::InternalError(absl::StrCat("a spawn of ", SpawnedRanks(adopted.spawn()),
                                            " processes was given ", launched.size()));
  }
  adopted.set_size(launched.size());
  adopted.set_node_count(launched.node_count());
  adopted.set_pmi1_mapping(launched.pmi1_mapping());
  adopted.set_pmi2_mapping(launched.pmi2_mapping());
  adopted.set_mapping_is_whole(launched.mapping_is_whole());
  return adopted;
}

// Runs a Leader on real sockets and processes.
class ThreadedLeader final : public JobLeader, private LeaderHost, private Links::Delegate {
 public:
  static absl::StatusOr<std::unique_ptr<ThreadedLeader>> Create(LeaderOptions options,
                                                                const LeaderExtras& extras) {
    FillDefaults(options);
    ASSIGN_OR_RETURN(auto loop, EventLoop::Create());
    std::unique_ptr<ThreadedLeader> leader(new ThreadedLeader(std::move(options), std::move(loop)));
    RETURN_IF_ERROR(leader->Open(extras));
    return leader;
  }

  ~ThreadedLeader() override {
    loop_->Post([this] { abandoned_ = true; });
    loop_->Join();
    if (caller_.joinable()) caller_.join();
  }

  const std::string& invitation() const override { return invitation_; }

  int TakeLocalLink() override { return local_link_.release(); }

  void Cancel(int exit_status) override {
    loop_->Post([this, exit_status] { leader_->Fail("", exit_status); });
  }

  Outcome Finish() override {
    loop_->Post([this] {
      finishing_ = true;
      leader_->OnTasksEnded();
      loop_->After(kLinger, [this] { lingered_ = true; });
    });
    loop_->Join();
    return {failure_status_, leader_->spawned_jobs().exit_status(), leader_->AbsentNodes()};
  }

 private:
  ThreadedLeader(LeaderOptions options, std::unique_ptr<EventLoop> loop)
      : options_(std::move(options)),
        loop_(std::move(loop)),
        links_(*loop_, *this, options_.link_timeout_seconds, kLinkMemoryBudget),
        ticker_(*loop_, [this] { leader_->OnTick(); }) {}

  absl::Status Open(const LeaderExtras& extras) {
    JobSpec& spec = options_.job;
    ASSIGN_OR_RETURN(Roster roster, Roster::Create(std::move(spec.nodes)));
    Leader::Options core = {.slots = spec.slots, .policy = spec.policy};
    ASSIGN_OR_RETURN(core.job, DescribeJob(spec, roster));
    core.job.set_timing(extras.timing);
    core.job.set_lone(extras.lone && core.job.size() == 1);
    core.job.set_torch(extras.torch);
    core.job.set_meeting_port(extras.torch ? extras.meeting_port : 0);
    core.job.set_fault_tolerant(extras.fault_tolerant && !core.job.lone());
    if (core.job.fault_tolerant()) core.job.set_end_on_early_exit(false);
    ASSIGN_OR_RETURN(core.link_key, NewLinkKey());
    if (InSpawnedLauncher()) {
      ASSIGN_OR_RETURN(Adoption adoption, AwaitAdoption());
      ASSIGN_OR_RETURN(core.job, Adopt(std::move(adoption.job), core.job));
      core.spawner = links_.Adopt(std::move(adoption.link));
    }
    proto::Invitation invitation;
    *invitation.mutable_job() = core.job;
    ASSIGN_OR_RETURN(*invitation.mutable_key(), NewLinkKey());
    ASSIGN_OR_RETURN(*call_.mutable_key(), NewLinkKey());
    call_.set_calling_step(core.job.id());
    std::vector<std::string> keys = {invitation.key(), core.link_key, call_.key()};
    leader_ = std::make_unique<Leader>(std::move(core), std::move(roster), host());

    if (options_.local) {
      if (invitation.job().node_count() != 1) {
        return absl::InvalidArgumentError("a local job has one node");
      }
      ASSIGN_OR_RETURN(auto ends, SocketPair());
      leader_->OnInvitedLink(links_.Adopt(std::move(ends.first)));
      local_link_ = std::move(ends.second);
    } else {
      ASSIGN_OR_RETURN(Listener listener, Listen(options_.ports));
      invitation.set_leader_port(listener.port);
      call_.set_port(listener.port);
      other_steps_ = extras.other_steps;
      RETURN_IF_ERROR(links_.Accept(std::move(listener.fd), std::move(keys),
                                    {.joining = MaxJoining(invitation.job())}));
    }
    invitation_ = FormatInvitation(std::move(invitation));
    loop_->Start([this] { return AfterTurn(); },
                 [this](const char* what) {
                   EndJob(absl::StrCat("PMI failed: ", what), 1);
                   OnFailure();
                 });
    return absl::OkStatus();
  }

  LeaderHost& host() { return *this; }

  bool AfterTurn() {
    const bool done = finishing_ && (lingered_ || !leader_->awaits_news()) &&
                      !leader_->spawned_jobs().any_running();
    if (done) leader_->OnJobOver();
    links_.Flush();
    links_.SetNeeded(leader_->needs_links());
    ticker_.Update(leader_->wants_ticks());
    return !done && !abandoned_;
  }

  // A launcher's link closes as it exits, so this is seldom called twice.
  void Reap(LinkId link, Duration delay) {
    int wait_status = 0;
    const pid_t reaped = waitpid(launchers_.at(link), &wait_status, WNOHANG);
    if (reaped == 0) {
      return loop_->After(delay, [=, this] { Reap(link, std::min(2 * delay, kTickInterval)); });
    }
    launchers_.erase(link);
    // If our process ignores SIGCHLD, or another thread reaps all children, the status is lost.
    leader_->OnLauncherExit(link,
                            reaped < 0 ? std::nullopt : std::optional(ShellStatus(wait_status)));
  }

  // Links::Delegate
  void OnAccepted(LinkId link, size_t key) override {
    if (key == kInvitationKey) leader_->OnInvitedLink(link);
    if (key == kStepKey) leader_->OnStepLink(link);
  }
  void OnMessage(LinkId link, const proto::Message& message) override {
    leader_->OnMessage(link, message);
  }
  void OnLinkLost(LinkId link, absl::string_view cause, bool /*was_up*/) override {
    if (launchers_.contains(link)) return Reap(link, Duration(1));
    leader_->OnLinkLost(link, cause);
  }

  // LeaderHost
  void Send(LinkId link, const Frame& frame) override { links_.Send(link, frame); }
  void Close(LinkId link) override { links_.Close(link); }
  void Report(absl::string_view line) override {
    options_.report(EscapeControlCharacters(line), /*is_error=*/false);
  }
  void OnFailure() override { options_.on_failure(); }
  void EndJob(absl::string_view message, int exit_status) override {
    failure_status_ = exit_status;
    if (!message.empty()) options_.report(EscapeControlCharacters(message), /*is_error=*/true);
  }
  std::string LaunchFailure(int rank) override { return options_.launch_failure(rank); }
  absl::StatusOr<LinkId> Launch(const proto::Spawn& spawn,
                                const std::vector<std::string>& nodes) override {
    if (!options_.spawn) return absl::UnimplementedError("this launcher cannot spawn");
    const int ranks = static_cast<int>(nodes.size());
    ASSIGN_OR_RETURN(Launcher launcher,
                     StartLauncher(options_.spawn(ranks, spawn.commands(0).argv(0)), nodes));
    const LinkId link = links_.Adopt(std::move(launcher.link));
    launchers_[link] = launcher.pid;
    return link;
  }
  void KillLauncher(LinkId link) override { kill(launchers_.at(link), SIGKILL); }
  void AnswerInquiry(const proto::Inquiry& inquiry, const proto::JobStatus& status) override {
    proto::Message message;
    *message.mutable_job_status() = status;
    const LinkId link = DialStep(inquiry);
    links_.Send(link, Encode(message));
    links_.Close(link);
  }
  bool CallSteps(const std::vector<std::string>& known) override {
    if (!other_steps_) return false;
    if (caller_.joinable()) caller_.join();  // It has posted its result.
    caller_ = StartBackgroundThread([this, known] {
      loop_->Post([this, called = pmi::CallSteps(other_steps_(), known, call_)] {
        leader_->OnStepsCalled(called);
      });
    });
    return true;
  }
  LinkId DialStep(const proto::Inquiry& call) override {
    return links_.Dial(Resolve(call.address(), call.port()), call.key());
  }

  LeaderOptions options_;
  const std::unique_ptr<EventLoop> loop_;
  Links links_;
  Ticker ticker_;
  std::unique_ptr<Leader> leader_;
  std::string invitation_;
  std::function<std::vector<OtherStep>()> other_steps_;
  proto::Inquiry call_;
  std::thread caller_;
  UniqueFd local_link_;
  std::map<LinkId, pid_t> launchers_;
  std::optional<int> failure_status_;
  bool finishing_ = false;
  bool lingered_ = false;
  bool abandoned_ = false;
};

}  // namespace

std::unique_ptr<JobLeader> JobLeader::Start(LeaderOptions options, std::string* error) {
  return Start(std::move(options), {}, error);
}

std::unique_ptr<JobLeader> JobLeader::Start(LeaderOptions options, const LeaderExtras& extras,
                                            std::string* error) {
  absl::StatusOr<std::unique_ptr<ThreadedLeader>> leader =
      ThreadedLeader::Create(std::move(options), extras);
  if (leader.ok()) return *std::move(leader);
  *error = std::string(leader.status().message());
  return nullptr;
}

bool JobLeader::InSpawnedLauncher() { return std::getenv(kSpawnerLinkVariable) != nullptr; }

}  // namespace wireup::pmi
