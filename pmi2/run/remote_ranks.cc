#include "pmi2/run/remote_ranks.h"

#include <fcntl.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <future>
#include <map>
#include <set>
#include <thread>

#include "absl/strings/match.h"
#include "common/hostlist.h"
#include "common/mutex.h"
#include "common/spawn.h"
#include "common/status.h"
#include "pmi2/io/launchers.h"
#include "pmi2/launch/allocation.h"
#include "pmi2/run/message_lines.h"
#include "pmi2/run/output.h"

namespace wireup::pmi2run {
namespace {

// Input goes to every node, so only this much is on its way at a time.
constexpr size_t kInputBytes = size_t{128} << 10;

// srun would change its streams for these, or give our one task a share of the node's GPUs.
constexpr absl::string_view kHiddenPrefixes[] = {"SLURM_LABELIO",       "SLURM_STDOUTMODE",
                                                 "SLURM_STDERRMODE",    "SLURM_UNBUFFEREDIO",
                                                 "SLURM_GPUS_PER_TASK", "SLURM_TRES_PER_TASK"};

// srun says this of our --cpu-bind=none, even with --quiet.
constexpr absl::string_view kNoBindingNotice = "lacks support for cpu binding";

bool IsForSrun(absl::string_view entry) {
  return pmi::SuitsAnyStep(entry) && !absl::StartsWith(entry, pmi::kSpawnerLinkVariable) &&
         std::ranges::none_of(kHiddenPrefixes,
                              [entry](auto prefix) { return absl::StartsWith(entry, prefix); });
}

std::vector<std::string> SrunCommand(const std::vector<std::string>& nodes) {
  return {"srun",
          "--quiet",
          "--job-name=pmi2run",
          "--mpi=none",
          "--overlap",
          "--cpu-bind=none",
          "--export=ALL",
          "--kill-on-bad-exit=1",
          "--wait=0",
          "--ntasks-per-node=1",
          absl::StrCat("--nodes=", nodes.size()),
          absl::StrCat("--ntasks=", nodes.size()),
          "--nodelist=" + RangedHostlist(nodes),
          OwnPath(),
          kNodeArgument};
}

class SrunStep final : public RemoteRanks {
 public:
  SrunStep(std::vector<std::string> nodes, Events events)
      : nodes_(std::move(nodes)), events_(std::move(events)) {}

  absl::Status Start() {
    std::vector<std::string> environment;
    for (char** entry = environ; *entry != nullptr; ++entry) {
      if (IsForSrun(*entry)) {
        environment.emplace_back(*entry);
      } else if (!absl::StartsWith(*entry, "SLURM_CONF=")) {
        hidden_variables_.Add(*entry);
      }
    }
    ASSIGN_OR_RETURN(UniqueFd from_nodes, StartSrun(std::move(environment)));
    reader_ =
        std::async(std::launch::async, [this, fd = std::move(from_nodes)] { Read(fd.get()); });
    return absl::OkStatus();
  }

  absl::StatusOr<Topologies> Describe() override {
    proto::ToNodes question;
    question.set_wants_topology(true);
    Write(question);
    const std::map<std::string, std::string> descriptions = described_.get_future().get();
    Topologies topologies;
    std::map<absl::string_view, std::shared_ptr<const Topology>> distinct;
    for (const std::string& node : nodes_) {
      const auto bytes = descriptions.find(node);
      if (bytes == descriptions.end()) {
        return absl::UnavailableError("srun ended before it had started on " + node);
      }
      std::shared_ptr<const Topology>& shared = distinct[bytes->second];
      if (shared == nullptr) {
        proto::Topology description;
        description.ParseFromString(bytes->second);
        ASSIGN_OR_RETURN(Topology topology, Topology::From(description));
        shared = std::make_shared<Topology>(std::move(topology));
      }
      topologies[node] = shared;
    }
    return topologies;
  }

  void Launch(proto::Plan plan) override {
    hidden_variables_.MergeFrom(plan.variables());
    plan.mutable_variables()->Swap(&hidden_variables_);
    proto::ToNodes message;
    *message.mutable_plan() = std::move(plan);
    // srun reads its input only once all nodes have started, and the plan must come first.
    std::thread([this, message = std::move(message)] {
      Write(message);
      plan_sent_.set_value();
      if (message.plan().input_rank() >= 0) ForwardInput();
    }).detach();
  }

  void Signal(int signal, bool /*ranks_have_it*/) override {
    // An srun that still waits for its step reads no input.
    if (!any_node_started_ && running()) kill(srun_, signal);
    proto::ToNodes message;
    message.set_signal(signal);
    SendSoon(std::move(message));
  }

  void OnChildExit(pid_t pid, int wait_status) override {
    if (pid != srun_) return;
    srun_status_ = pmi::ShellStatus(wait_status);
    srun_ = 0;
  }

  // A node that is stopped or cut off would keep srun waiting.
  void OnJobFailed() override {
    has_failed_ = true;
    std::thread([this] {
      std::this_thread::sleep_for(kSrunExitTime);
      if (const pid_t srun = srun_; srun != 0) kill(srun, SIGTERM);
    }).detach();
  }

  bool running() const override { return srun_ != 0; }

  void LeaveJob() override {
    reader_.wait();
    std::vector<std::string> unfinished;
    for (const std::string& node : nodes_) {
      if (!done_.contains(node)) unfinished.push_back(node);
    }
    if (unfinished.empty()) return;
    events_.say(absl::StrCat("srun exited with status ", srun_status_, " before the ranks on ",
                             RangedHostlist(unfinished), " had finished"));
    events_.cancel(std::max(srun_status_, 1));
  }

  void FinishOutput() override {}

  RankExit Worst() const override { return worst_; }

 private:
  // Returns srun's output and errors. It gets a session of its own: a terminal's keys mean
  // something else to it.
  absl::StatusOr<UniqueFd> StartSrun(std::vector<std::string> environment) {
    int input[2];
    int output[2];
    if (pipe2(input, O_CLOEXEC) != 0 || pipe2(output, O_CLOEXEC) != 0) return ErrnoError("pipe");
    const UniqueFd srun_ends[] = {UniqueFd(input[0]), UniqueFd(output[1])};
    to_nodes_.reset(input[1]);
    UniqueFd from_nodes(output[0]);
    ASSIGN_OR_RETURN(srun_, Spawn({"srun", SrunCommand(nodes_), std::move(environment)},
                                  {.descriptors = {{input[0], STDIN_FILENO},
                                                   {output[1], STDOUT_FILENO},
                                                   {output[1], STDERR_FILENO}},
                                   .own_session = true}));
    return from_nodes;
  }

  void Write(proto::ToNodes message) {
    message.set_version(kNodeProtocolVersion);
    const MutexLock lock(write_mutex_);
    WriteOutput(to_nodes_.get(), EncodeLines(0, message.SerializeAsString()));
  }

  void SendSoon(proto::ToNodes message) {
    std::thread([this, plan = after_plan_, message = std::move(message)] {
      plan.wait();
      Write(message);
    }).detach();
  }

  void ForwardInput() {
    // In the background, reading a terminal then fails instead of stopping the job.
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTTIN);
    pthread_sigmask(SIG_BLOCK, &stop, nullptr);
    std::string bytes(kInputBytes, '\0');
    for (ssize_t size = 1; size > 0;) {
      eventfd_t count = 0;
      eventfd_read(input_wanted_.get(), &count);
      while ((size = read(STDIN_FILENO, bytes.data(), bytes.size())) < 0 &&
             (errno == EIO || errno == EAGAIN)) {
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
      }
      proto::ToNodes message;
      message.set_input(bytes.data(), std::max<ssize_t>(size, 0));
      Write(message);
    }
  }

  void Read(int fd) {
    LineDecoder decoder([this](uint32_t /*sender*/, const std::string& bytes) { OnMessage(bytes); },
                        [](absl::string_view line) {
                          if (!absl::StrContains(line, kNoBindingNotice))
                            WriteOutput(STDERR_FILENO, line);
                        });
    if (const absl::Status status = decoder.ReadFrom(fd); !status.ok()) {
      events_.say(std::string(status.message()));
      events_.cancel(kOwnFailureStatus);
    }
    if (descriptions_.size() < nodes_.size()) described_.set_value(descriptions_);
  }

  void OnMessage(const std::string& bytes) {
    proto::FromNode message;
    if (!message.ParseFromString(bytes)) return;
    any_node_started_ = true;
    if (message.has_output()) Deliver(message.output());
    if (message.body_case() == proto::FromNode::kWantsInput) eventfd_write(input_wanted_.get(), 1);
    if (message.body_case() == proto::FromNode::kMessage) events_.say(message.message());
    if (message.body_case() == proto::FromNode::kCancel)
      events_.cancel(static_cast<int>(message.cancel()));
    if (message.has_failed()) events_.failed(Decode(message.failed()));
    if (message.body_case() == proto::FromNode::kTopology &&
        descriptions_.emplace(message.node(), message.topology()).second &&
        descriptions_.size() == nodes_.size()) {
      described_.set_value(descriptions_);
    }
    if (!message.has_done()) return;
    done_.insert(message.node());
    const RankExit exit = Decode(message.done());
    if (pmi::ShellStatus(exit.wait_status) > pmi::ShellStatus(worst_.wait_status)) worst_ = exit;
    if (done_.size() < nodes_.size()) return;
    proto::ToNodes last;
    last.set_exit(worst_.wait_status == 0 && !has_failed_);
    SendSoon(std::move(last));
  }

  static RankExit Decode(const proto::FromNode::RankExit& exit) {
    return {static_cast<int>(exit.rank()), exit.wait_status()};
  }

  void Deliver(const proto::FromNode::Output& output) {
    const auto destination = static_cast<int>(output.destination());
    if (closed_.contains(destination) ||
        events_.output(static_cast<int>(output.rank()), destination, output.text())) {
      return;
    }
    closed_.insert(destination);
    proto::ToNodes message;
    message.set_closed_output(destination);
    SendSoon(std::move(message));
  }

  const std::vector<std::string> nodes_;
  const Events events_;
  std::atomic<pid_t> srun_ = 0;
  int srun_status_ = 0;
  std::atomic<bool> any_node_started_ = false;
  std::atomic<bool> has_failed_ = false;
  google::protobuf::RepeatedPtrField<std::string> hidden_variables_;
  std::promise<std::map<std::string, std::string>> described_;

  Mutex write_mutex_;  // Keeps the lines of one message together.
  UniqueFd to_nodes_;
  std::promise<void> plan_sent_;
  const std::shared_future<void> after_plan_ = plan_sent_.get_future();
  const UniqueFd input_wanted_{eventfd(0, EFD_CLOEXEC)};

  // These belong to the reader until it has ended.
  std::future<void> reader_;
  std::map<std::string, std::string> descriptions_;  // By node.
  std::set<std::string> done_;
  std::set<int> closed_;
  RankExit worst_;
};

}  // namespace

absl::StatusOr<RemoteRanks*> RemoteRanks::Start(std::vector<std::string> nodes, Events events) {
  auto* step = new SrunStep(std::move(nodes), std::move(events));
  RETURN_IF_ERROR(step->Start());
  return step;
}

}  // namespace wireup::pmi2run
