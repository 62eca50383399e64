#include "wireup/node_agent.h"

#include <fcntl.h>

#include <algorithm>
#include <future>
#include <map>

#include "absl/strings/str_split.h"
#include "common/log.h"
#include "common/status.h"
#include "common/version.h"
#include "pmi2/core/agent/agent.h"
#include "pmi2/core/spawn_request.h"
#include "pmi2/io/invitation.h"
#include "pmi2/io/launchers.h"
#include "pmi2/io/links.h"
#include "pmi2/io/task_channels.h"
#include "pmi2/io/ticker.h"
#include "pmi2/pmi_port.h"
#include "pmi2/pmix/environment.h"
#include "pmi2/pmix/service.h"
#include "pmi2/torch_variables.h"

namespace wireup::pmi {
namespace {

using Endpoints = absl::StatusOr<std::vector<Endpoint>>;

// How long the last messages may take once the launcher is done.
constexpr std::chrono::seconds kLinger(3);

void FillDefaults(NodeOptions& options) {
  if (!options.resolve) options.resolve = [](const std::string& node) { return node; };
  if (!options.wait_status) options.wait_status = [](int) { return std::nullopt; };
  if (!options.signalled) options.signalled = [](int) { return false; };
  if (!options.suspended) options.suspended = [] { return false; };
  if (!options.report) options.report = [](const std::string& line) { LogError(line); };
}

// Runs an Agent on real sockets.
class ThreadedAgent final : public NodeAgent, private AgentHost, private Links::Delegate {
 public:
  static absl::StatusOr<std::unique_ptr<ThreadedAgent>> Create(NodeOptions options,
                                                               NodeExtras extras) {
    UniqueFd leader_link(options.leader_link);
    FillDefaults(options);
    if (options.tasks.empty()) return absl::InvalidArgumentError("a node needs a task");
    ASSIGN_OR_RETURN(proto::Invitation invitation, ParseInvitation(options.invitation));
    ASSIGN_OR_RETURN(auto store, KeyStore::Create(options.store_bytes));
    ASSIGN_OR_RETURN(auto loop, EventLoop::Create());
    Listener listener;
    if (invitation.job().node_count() > 1) {
      ASSIGN_OR_RETURN(listener, Listen(options.ports));
    }
    Listener meeting;
    if (ReservesMeetingPort(invitation.job()) &&
        std::ranges::count(options.tasks, 0, &TaskPlace::rank) > 0) {
      ASSIGN_OR_RETURN(meeting, ReservePort());
    }
    std::unique_ptr<ThreadedAgent> agent(
        new ThreadedAgent(std::move(options), std::move(extras), invitation, std::move(store),
                          std::move(loop), std::move(listener), std::move(meeting)));
    agent->leader_link_ = std::move(leader_link);
    RETURN_IF_ERROR(agent->channels_.Open(agent->options_.tasks.size()));
    RETURN_IF_ERROR(agent->OpenPmix());
    RETURN_IF_ERROR(agent->OpenPmiPort());
    RETURN_IF_ERROR(agent->Join(invitation.key()));
    return agent;
  }

  ~ThreadedAgent() override {
    loop_->Post([this] {
      channels_.DeclareAllGone();
      loop_->After(kLinger, [this] { out_of_time_ = true; });
    });
    loop_->Join();
  }

  TaskSetup EnterTask(int task, const std::string& search_path) const override {
    const proto::Job& job = agent_.job();
    const int rank = options_.tasks[task].rank;
    const int fd = channels_.task_end(task);
    TaskSetup setup = {.mapping_is_whole = job.mapping_is_whole()};
    setup.removed_variables = InheritedPmixVariables();
    setup.removed_variables.insert(
        setup.removed_variables.end(),
        {"PMI_FD", "PMI_PORT", "PMI_ID", "PMI_SPAWNED", kSpawnerLinkVariable});
    setup.environment = {{"PMI_RANK", absl::StrCat(rank)},
                         {"PMI_SIZE", absl::StrCat(job.size())},
                         {"PMI_JOBID", job.id()},
                         {"MPI_LOCALRANKID", absl::StrCat(task)},
                         {"MPI_LOCALNRANKS", absl::StrCat(options_.tasks.size())},
                         {"WIREUP_VERSION", kVersion}};
    absl::Status status;
    if (pmi_port_) {
      pmi_port_->EnterTask(setup);
    } else {
      setup.environment.emplace_back("PMI_FD", absl::StrCat(fd));
      if (fcntl(fd, F_SETFD, 0) != 0) status = ErrnoError("has lost its PMI descriptor");
    }
    if (torch_) torch_->AddTo(setup, rank);
    if (const int index = CommandOfRank(job.spawn(), rank); index >= 0) {
      status.Update(EnterSpawned(job.spawn().commands(index), search_path, setup));
    }
    if (pmix_) pmix_->EnterTask(task, setup);
    setup.error = std::string(status.message());
    channels_.Announce(task, setup.error);
    return setup;
  }

  void Inquire(const std::string& bytes) override {
    proto::Inquiry inquiry;
    if (inquiry.ParseFromString(bytes)) loop_->Post([this, inquiry] { agent_.OnInquiry(inquiry); });
  }

 private:
  ThreadedAgent(NodeOptions options, NodeExtras extras, const proto::Invitation& invitation,
                std::unique_ptr<KeyStore> store, std::unique_ptr<EventLoop> loop, Listener listener,
                Listener meeting)
      : options_(std::move(options)),
        extras_(std::move(extras)),
        leader_port_(invitation.leader_port()),
        leader_endpoints_(Resolve(options_.leader_address, leader_port_)),
        store_(std::move(store)),
        loop_(std::move(loop)),
        listener_(std::move(listener.fd)),
        meeting_port_(std::move(meeting.fd)),
        agent_(invitation.job(),
               {options_.name, options_.tasks, listener.port, options_.attributes, meeting.port},
               *store_, *this),
        // A round that fills the store is the most that honest peers leave unread.
        links_(*loop_, *this, options_.link_timeout_seconds,
               store_->capacity() + 2 * kMaxMessageBytes),
        channels_(*loop_, agent_, options_),
        ticker_(*loop_, [this] { agent_.OnTick(options_.suspended()); }) {}

  absl::Status OpenPmix() {
    if (extras_.pmix.host_program.empty()) return absl::OkStatus();
    pmix_.emplace(*loop_, agent_, extras_.pmix, store_->capacity(),
                  [this](int task) { channels_.OnProgramLost(task); });
    return pmix_->Open();
  }

  absl::Status OpenPmiPort() {
    if (!agent_.job().lone()) return absl::OkStatus();
    return pmi_port_.emplace(*loop_, agent_, channels_, extras_.user.value_or(getuid())).Open();
  }

  absl::Status FindMeetingPlace() {
    if (!agent_.job().torch()) return absl::OkStatus();
    ASSIGN_OR_RETURN(const Layout* layout, agent_.services().layout());
    const size_t rank = options_.tasks.front().rank;
    if (agent_.meeting_port() == 0 || rank >= layout->node_of_rank.size()) {
      return absl::UnavailableError("the node of rank 0 has not started");
    }
    const std::string& node = layout->names[layout->node_of_rank[0]];
    std::string address = layout->names.size() == 1 ? "127.0.0.1" : options_.resolve(node);
    if (address.empty())
      return absl::NotFoundError(absl::StrCat("the address of ", node, " is unknown"));
    torch_.emplace(*layout, rank, std::move(address), agent_.meeting_port());
    return absl::OkStatus();
  }

  absl::Status EnterSpawned(const proto::Spawn::Command& command, const std::string& search_path,
                            TaskSetup& setup) const {
    setup.arguments.assign(command.argv().begin(), command.argv().end());
    setup.environment.emplace_back("PMI_SPAWNED", "1");
    // Ours come last, and so win.
    std::vector<std::pair<std::string, std::string>> given;
    for (const std::string& entry : command.environment()) {
      given.push_back(absl::StrSplit(entry, absl::MaxSplits('=', 1)));
    }
    setup.environment.insert(setup.environment.begin(), given.begin(), given.end());
    const absl::StatusOr<std::string> program = PrepareCommand(command, search_path);
    setup.program = program.value_or(command.argv(0));
    return extras_.launcher_finds_programs && absl::IsNotFound(program.status()) ? absl::OkStatus()
                                                                                 : program.status();
  }

  // Waiting for this one round trip keeps name look-ups, and the locks that they take, out of the
  // way of the launcher's forks.
  absl::Status Join(const std::string& key) {
    std::future<absl::Status> joined = joined_.emplace().get_future();
    agent_.Start(key);
    loop_->After(std::chrono::seconds(options_.link_timeout_seconds), [this] {
      FinishJoining(absl::DeadlineExceededError(
          ReservesMeetingPort(agent_.job()) ? "the launcher, or the node of rank 0, does not answer"
                                            : "the launcher does not answer"));
    });
    loop_->Start([this] { return AfterTurn(); }, [this](const char* what) { OnException(what); });
    return joined.get();
  }

  void FinishJoining(absl::Status status) {
    if (!joined_) return;
    if (status.ok()) status = FindMeetingPlace();
    out_of_time_ = !status.ok();
    if (pmix_) pmix_->OnJoined();
    std::exchange(joined_, std::nullopt)->set_value(status);
  }

  bool AfterTurn() {
    // Other nodes first: they have further to go. Serving tasks can then produce more for them.
    links_.Flush();
    channels_.Flush();
    if (pmix_) pmix_->Flush();
    links_.Flush();
    links_.SetNeeded(agent_.needs_links());
    ticker_.Update(agent_.wants_ticks());
    if (agent_.joined()) FinishJoining(absl::OkStatus());
    return !out_of_time_ && (!agent_.left() || !links_.empty() || channels_.kill_is_due());
  }

  void OnException(const char* what) {
    channels_.KillAll();
    FinishJoining(absl::InternalError(what));
    options_.report(absl::StrCat("the PMI agent on ", options_.name, " failed: ", what));
  }

  // Links::Delegate
  void OnMessage(LinkId link, const proto::Message& message) override {
    agent_.OnMessage(link, message);
  }
  void OnLinkLost(LinkId link, absl::string_view cause, bool was_up) override {
    FinishJoining(absl::UnavailableError(absl::StrCat(
        "cannot join the job at ", options_.leader_address, " port ", leader_port_, ": ", cause)));
    agent_.OnLinkLost(link, cause, was_up);
  }

  // AgentHost
  void Send(LinkId link, const Frame& frame) override { links_.Send(link, frame); }
  void Close(LinkId link) override { links_.Close(link); }
  LinkId DialLeader(const std::string& key) override {
    if (leader_link_.valid()) return links_.Adopt(std::move(leader_link_));
    return links_.Dial(leader_endpoints_, key);
  }
  void LookUp(const proto::Peer& peer) override {
    const auto [entry, is_new] = peers_.try_emplace(
        {peer.node(), peer.port()},
        absl::NotFoundError(absl::StrCat("the address of ", peer.node(), " is unknown")));
    const std::string address = is_new ? options_.resolve(peer.node()) : "";
    if (!address.empty()) entry->second = Resolve(address, peer.port());
  }
  LinkId DialNode(const proto::Peer& peer, const std::string& key) override {
    return links_.Dial(peers_.at({peer.node(), peer.port()}), key);
  }
  void AcceptLinks(const std::string& key, size_t max_links) override {
    const absl::Status status = links_.Accept(std::move(listener_), {key}, {.links = max_links});
    if (!status.ok()) FinishJoining(status);
  }
  void StopAccepting() override {
    listener_.reset();
    links_.StopAccepting();
  }
  void EndTasks(absl::string_view /*cause*/) override { channels_.EndAll(extras_); }
  void LogCause(absl::string_view cause) override {
    if (extras_.log_cause) extras_.log_cause(EscapeControlCharacters(cause));
  }
  void ReportFailure(absl::string_view message) override {
    options_.report(EscapeControlCharacters(message));
  }
  void InspectTasks(uint16_t meeting_port, proto::NodeStatus& status) override {
    channels_.Inspect(meeting_port, status);
  }
  void HangUp(int client) override { channels_.HangUp(client); }
  void Reply(int client, absl::string_view bytes, bool share_store) override {
    channels_.Reply(client, bytes, share_store ? store_->shared_fd() : -1);
  }
  size_t UnreadBytes(int client) const override { return channels_.UnreadBytes(client); }
  std::string DescribeInterfaces() override { return pmi::DescribeInterfaces(options_.name); }

  const NodeOptions options_;
  const NodeExtras extras_;
  const uint32_t leader_port_;
  const Endpoints leader_endpoints_;
  std::map<std::pair<std::string, uint32_t>, Endpoints> peers_;  // By node and port.
  const std::unique_ptr<KeyStore> store_;
  const std::unique_ptr<EventLoop> loop_;
  UniqueFd leader_link_;
  UniqueFd listener_;  // Until the agent has the key that opens it.
  const UniqueFd meeting_port_;
  Agent agent_;
  Links links_;
  TaskChannels channels_;
  std::optional<PmixService> pmix_;
  std::optional<PmiPort> pmi_port_;
  std::optional<TorchVariables> torch_;
  Ticker ticker_;
  std::optional<std::promise<absl::Status>> joined_;
  bool out_of_time_ = false;
};

}  // namespace

std::unique_ptr<NodeAgent> NodeAgent::Start(NodeOptions options, std::string* error) {
  return Start(std::move(options), {}, error);
}

std::unique_ptr<NodeAgent> NodeAgent::Start(NodeOptions options, NodeExtras extras,
                                            std::string* error) {
  absl::StatusOr<std::unique_ptr<ThreadedAgent>> agent =
      ThreadedAgent::Create(std::move(options), std::move(extras));
  if (agent.ok()) return *std::move(agent);
  *error = std::string(agent.status().message());
  return nullptr;
}

}  // namespace wireup::pmi
