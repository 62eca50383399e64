#include "pmi2/sim/simulation.h"

#include <csignal>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "pmi2/core/agent/agent.h"
#include "pmi2/core/leader/leader.h"

namespace wireup::pmi::sim {
namespace {

constexpr char kInvitationKey[] = "invitation";
constexpr char kLinkKey[] = "link";

// Calls into a core, and gives it ticks for as long as it wants them.
class Driver : public Party {
 public:
  explicit Driver(Fabric& fabric) : fabric_(fabric) {}

  bool lost() const { return lost_; }

  void Stop() { lost_ = true; }

  void Lose() {
    lost_ = true;
    fabric_.Crash(*this);
  }

 protected:
  virtual bool WantsTicks() const = 0;
  virtual void Tick() = 0;
  virtual void AfterCall() {}

  void Call(absl::FunctionRef<void()> function) {
    if (lost_) return;
    const auto start = std::chrono::steady_clock::now();
    function();
    load.work += std::chrono::steady_clock::now() - start;
    AfterCall();
    if (!WantsTicks() || std::exchange(tick_due_, true)) return;
    fabric_.After(kTickInterval, [this] {
      tick_due_ = false;
      Call([this] { Tick(); });
    });
  }

  Fabric& fabric_;

 private:
  bool lost_ = false;
  bool tick_due_ = false;
};

}  // namespace

class Simulation::Launcher final : public Driver, private LeaderHost {
 public:
  Launcher(Simulation& simulation, const JobSpec& spec, const Roster& roster)
      : Driver(simulation.fabric_),
        job(DescribeJob(spec, roster).value()),
        simulation_(simulation),
        leader_({job, kLinkKey, kNoLink, spec.slots, spec.policy}, roster, *this) {
    fabric_.Accept(*this, {kInvitationKey, kLinkKey}, MaxJoining(job));
  }

  const proto::Job job;

 private:
  bool WantsTicks() const override { return leader_.wants_ticks(); }
  void Tick() override { leader_.OnTick(); }

  void OnAccepted(LinkId link, size_t key) override {
    if (key == 0) leader_.OnInvitedLink(link);
  }
  void OnMessage(LinkId link, proto::Message& message) override {
    Call([&] { leader_.OnMessage(link, message); });
  }
  void OnLinkLost(LinkId link, absl::string_view cause, bool /*was_up*/) override {
    Call([&] { leader_.OnLinkLost(link, cause); });
  }

  void Send(LinkId link, const Frame& frame) override { fabric_.Send(link, frame); }
  void Close(LinkId link) override { fabric_.Close(link); }
  void Report(absl::string_view line) override { simulation_.reports_.emplace_back(line); }
  void OnFailure() override {}
  void EndJob(absl::string_view message, int exit_status) override {
    simulation_.failure_ = {std::string(message), exit_status};
  }
  std::string LaunchFailure(int rank) override {
    return simulation_.HasEnded(rank) ? "(lost) failed to launch" : "";
  }
  absl::StatusOr<LinkId> Launch(const proto::Spawn& /*spawn*/,
                                const std::vector<std::string>& /*nodes*/) override {
    return absl::UnimplementedError("the simulation has one job");
  }
  void KillLauncher(LinkId /*link*/) override {}

  Simulation& simulation_;
  Leader leader_;
};

class Simulation::Node final : public Driver, private AgentHost, private FrontEnd {
 public:
  struct Task {
    std::string input;  // Written, but not yet read by the agent.
    std::string replies;
    std::optional<int> wait_status;
    bool gone = false;
    bool killed = false;  // By its agent.
    bool scheduled = false;
  };

  Node(Simulation& simulation, NodeFacts facts, std::shared_ptr<KeyStore> own_store)
      : Driver(simulation.fabric_),
        tasks(facts.tasks.size()),
        store(std::move(own_store)),
        simulation_(simulation),
        places_(facts.tasks),
        agent_(simulation.launcher_->job, std::move(facts), *store, *this) {
    agent_.SetPmixFrontEnd(*this);
  }

  void Start() {
    Call([this] { agent_.Start(kInvitationKey); });
  }

  // Has the agent look at the task soon.
  void Wake(int task) {
    if (std::exchange(tasks[task].scheduled, true)) return;
    fabric_.After(fabric_.RandomDelay(), [this, task] { Serve(task); });
  }

  std::string TakeReplies(int task) {
    std::string replies = std::exchange(tasks[task].replies, {});
    Call([&] { agent_.OnRepliesRead(task); });
    return replies;
  }

  void Ask(const proto::Question& question, const AnswerHandler& on_answer) {
    Call([&] {
      agent_.services().Ask(question, on_answer);
      agent_.Advance();
    });
  }

  bool left() const { return lost() || agent_.left(); }

  std::vector<Task> tasks;
  const std::shared_ptr<KeyStore> store;

 private:
  void Serve(int index) {
    Task& task = tasks[index];
    task.scheduled = false;
    if (task.gone || lost()) return;
    if (!agent_.joined() || (!task.wait_status && !agent_.pmi().WantsBytes(index))) {
      unserved_.push_back(index);
    } else if (!task.input.empty()) {
      const std::string piece = task.input.substr(0, fabric_.RandomPiece(task.input.size()));
      task.input.erase(0, piece.size());
      Call([&] { agent_.OnClientBytes(index, piece); });
      if (!task.input.empty() || task.wait_status) Wake(index);
    } else if (task.wait_status) {
      task.gone = true;
      Call([&] { agent_.OnTaskGone(index, TaskExit{*task.wait_status, task.killed}); });
    }
  }

  void AfterCall() override {
    for (const int task : std::exchange(unserved_, {})) Wake(task);
  }
  bool WantsTicks() const override { return agent_.wants_ticks(); }
  void Tick() override { agent_.OnTick(simulation_.suspended_); }

  void OnMessage(LinkId link, proto::Message& message) override {
    Call([&] { agent_.OnMessage(link, message); });
  }
  void OnLinkLost(LinkId link, absl::string_view cause, bool was_up) override {
    Call([&] { agent_.OnLinkLost(link, cause, was_up); });
  }

  void Send(LinkId link, const Frame& frame) override { fabric_.Send(link, frame); }
  void Close(LinkId link) override { fabric_.Close(link); }
  LinkId DialLeader(const std::string& key) override {
    return fabric_.Dial(*this, simulation_.launcher_.get(), key);
  }
  void LookUp(const proto::Peer& /*peer*/) override {}
  // A node's port is its index.
  LinkId DialNode(const proto::Peer& peer, const std::string& key) override {
    return fabric_.Dial(*this, simulation_.nodes_.at(peer.port()).get(), key);
  }
  void AcceptLinks(const std::string& key, size_t /*max_links*/) override {
    fabric_.Accept(*this, {key});
  }
  void StopAccepting() override { fabric_.StopAccepting(*this); }
  void EndTasks(absl::string_view /*cause*/) override {
    for (Task& task : tasks) task.killed = !task.wait_status;
    for (const TaskPlace& place : places_) simulation_.Exit(place.rank, SIGKILL);
  }
  void ReportFailure(absl::string_view message) override {
    if (!simulation_.failure_) simulation_.failure_ = {std::string(message), 1};
  }
  void Reply(int task, absl::string_view bytes, bool /*share_store*/) override {
    const auto& on_reply = simulation_.options_.on_reply;
    if (on_reply) return on_reply(places_[task].rank, bytes);
    tasks[task].replies.append(bytes.data(), bytes.size());
  }
  size_t UnreadBytes(int task) const override { return tasks[task].replies.size(); }
  std::string DescribeInterfaces() override { return "(simulated)"; }

  // In PMIx's place, a front end that only answers routed questions.
  ChunkList TakeContribution() override { return {}; }
  absl::Status OnRoundData(absl::string_view /*chunks*/) override { return absl::OkStatus(); }
  void OnRoundDone() override {}
  void OnRouted(uint64_t ticket, const proto::Routed& question) override {
    proto::Answer answer;
    answer.set_value(absl::StrCat(agent_.services().node().name, " ", question.payload()));
    agent_.services().Respond(ticket, answer);
  }

  Simulation& simulation_;
  const std::vector<TaskPlace> places_;
  Agent agent_;
  std::vector<int> unserved_;
};

Simulation::Simulation(Options options)
    : options_(std::move(options)), fabric_(options_.seed, options_.max_delay, options_.wire) {
  const Roster roster = Roster::Create(options_.job.nodes).value();
  launcher_ = std::make_unique<Launcher>(*this, options_.job, roster);
  if (options_.is_modelled) modelled_store_ = KeyStore::Create(options_.store_bytes).value();
  seats_.resize(roster.size());
  for (const NodeLayout& layout : roster.nodes()) {
    NodeFacts facts = {.name = layout.name, .port = static_cast<uint16_t>(nodes_.size())};
    for (const int rank : layout.ranks) facts.tasks.push_back({rank});
    const bool is_modelled = options_.is_modelled && options_.is_modelled(facts.port);
    nodes_.push_back(std::make_unique<Node>(
        *this, std::move(facts),
        is_modelled ? modelled_store_ : KeyStore::Create(options_.store_bytes).value()));
    int task = 0;
    for (const int rank : layout.ranks) seats_[rank] = {nodes_.back().get(), task++};
  }
}

Simulation::~Simulation() = default;

void Simulation::StartNode(int node) { nodes_.at(node)->Start(); }

void Simulation::StartAllNodes() {
  for (const auto& node : nodes_) node->Start();
}

void Simulation::Write(int rank, absl::string_view bytes) {
  const auto [node, task] = seats_.at(rank);
  if (node->tasks[task].wait_status) return;
  node->tasks[task].input.append(bytes.data(), bytes.size());
  node->Wake(task);
}

std::string Simulation::TakeReplies(int rank) {
  return seats_.at(rank).node->TakeReplies(seats_[rank].task);
}

void Simulation::Exit(int rank, int wait_status) {
  const auto [node, task] = seats_.at(rank);
  if (node->tasks[task].wait_status) return;
  node->tasks[task].wait_status = wait_status;
  node->Wake(task);
}

void Simulation::Route(int node, int rank, std::string payload, AnswerHandler on_answer) {
  proto::Question question;
  question.mutable_routed()->set_job(options_.job.id);
  question.mutable_routed()->set_rank(rank);
  question.mutable_routed()->set_payload(std::move(payload));
  nodes_.at(node)->Ask(question, on_answer);
}

void Simulation::StopNode(int node) { nodes_.at(node)->Stop(); }

void Simulation::LoseNode(int node) { nodes_.at(node)->Lose(); }

void Simulation::LoseLeader() { launcher_->Lose(); }

bool Simulation::HasEnded(int rank) const {
  const auto [node, task] = seats_.at(rank);
  return node->lost() || node->tasks[task].gone;
}

bool Simulation::HasLeft(int node) const { return nodes_.at(node)->left(); }

const KeyStore& Simulation::store(int node) const { return *nodes_.at(node)->store; }

const Load& Simulation::node_load(int node) const { return nodes_.at(node)->load; }

const Load& Simulation::leader_load() const { return launcher_->load; }

JobSpec BlockJob(int nodes, int ranks_per_node, JobPolicy policy) {
  JobSpec job = {.id = "1.0", .policy = policy};
  for (int rank = 0; rank < nodes * ranks_per_node; ++rank) {
    if (rank % ranks_per_node == 0) job.nodes.push_back({absl::StrCat("n", job.nodes.size())});
    job.nodes.back().ranks.push_back(rank);
  }
  return job;
}

}  // namespace wireup::pmi::sim
