#include "pmi2/run/serve_node.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <future>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "common/mutex.h"
#include "common/spawn.h"
#include "common/status.h"
#include "pmi2/core/layout.h"
#include "pmi2/io/sockets.h"
#include "pmi2/run/descendants.h"
#include "pmi2/run/local_ranks.h"
#include "pmi2/run/message_lines.h"
#include "pmi2/run/node_messages.pb.h"
#include "pmi2/run/signals.h"
#include "pmi2/run/topology.h"

namespace wireup::pmi2run {
namespace {

constexpr size_t kPacketBytes = 1500;

// A node's name need not be a host name. Slurm then knows its address.
std::string AddressOfNode(const std::string& node) {
  if (pmi::Resolve(node, 1).ok()) return node;
  const std::string lines =
      OutputOf({"sinfo",
                {"sinfo", "--noheader", "--all", "--format=%o", "--nodes=" + node},
                OwnEnvironment()})
          .value_or("");
  return std::string(absl::StripAsciiWhitespace(lines.substr(0, lines.find('\n'))));
}

class Node {
 public:
  [[noreturn]] void Run(const sigset_t& rank_signal_mask) {
    std::future<proto::Plan> plan = plan_.get_future();
    std::thread([this] { Listen(); }).detach();
    const absl::Status status = RunRanks(plan.get(), rank_signal_mask);
    KillDescendants();
    Fail(status);
  }

 private:
  [[noreturn]] void Fail(const absl::Status& status) const {
    Say(absl::StrCat(name_, ": ", status.message()));
    _exit(kOwnFailureStatus);
  }

  // Returns only on failure.
  absl::Status RunRanks(const proto::Plan& plan, const sigset_t& rank_signal_mask) {
    pmi::proto::Layout encoded;
    if (!encoded.ParseFromString(plan.layout())) return absl::DataLossError("the plan is garbled");
    ASSIGN_OR_RETURN(const pmi::Layout layout, pmi::DecodeLayout(encoded));
    proto::FromNode last;
    last.set_node(name_);
    proto::FromNode::RankExit& worst = *last.mutable_done();
    Ranks* ranks = nullptr;
    // A node may have been started only for its topology.
    if (std::ranges::find(layout.names, name_) != layout.names.end()) {
      ASSIGN_OR_RETURN(ranks, StartRanks(plan, layout, rank_signal_mask));
      while (ranks->running()) HandleSignal(ranks);
      ranks->LeaveJob();
      Encode(ranks->Worst(), worst);
      if (worst.wait_status() != 0) KillDescendants();
      ranks->FinishOutput();
    }
    Send(last);
    // Before Slurm 24.05, TCP holds back a short last message for 40 ms. A full packet goes at
    // once.
    last.set_padding(std::string(kPacketBytes, ' '));
    Send(last);
    while (true) HandleSignal(ranks);
  }

  absl::StatusOr<Ranks*> StartRanks(const proto::Plan& plan, const pmi::Layout& layout,
                                    const sigset_t& rank_signal_mask) {
    int input[2];
    if (pipe2(input, O_CLOEXEC) != 0) return ErrnoError("pipe");
    const UniqueFd ranks_end(input[0]);
    LocalOptions options = {.agent = {.name = name_,
                                      .leader_address = OwnVariable("SLURM_LAUNCH_NODE_IPADDR"),
                                      .resolve = AddressOfNode},
                            .signal_mask = rank_signal_mask,
                            .input = input[0]};
    unsetenv("SLURM_NTASKS_PER_NODE");  // It is our srun's. The plan has the job's, if any.
    ASSIGN_OR_RETURN(Ranks* const ranks,
                     StartLocalRanks(plan, layout, std::move(options), Events()));
    if (plan.input_rank() >= 0 &&
        layout.names[layout.node_of_rank.at(plan.input_rank())] == name_) {
      input_ = input[1];
      AskForInput();
    }
    return ranks;
  }

  static void Encode(const RankExit& exit, proto::FromNode::RankExit& encoded) {
    encoded.set_rank(exit.rank);
    encoded.set_wait_status(exit.wait_status);
  }

  Ranks::Events Events() {
    const auto say = [this](std::string text) {
      proto::FromNode message;
      message.set_message(std::move(text));
      Send(message);
    };
    const auto cancel = [this](int status) {
      proto::FromNode message;
      message.set_cancel(status);
      Send(message);
    };
    // The main thread must go on hearing signals while srun's output is full.
    const auto failed = [this](RankExit exit) {
      proto::FromNode message;
      Encode(exit, *message.mutable_failed());
      if (!std::exchange(has_failed_[WIFSIGNALED(exit.wait_status)], true)) {
        std::thread([this, message] { Send(message); }).detach();
      }
    };
    const auto output = [this](int rank, int destination, absl::string_view text) {
      proto::FromNode message;
      message.mutable_output()->set_rank(rank);
      message.mutable_output()->set_destination(destination);
      message.mutable_output()->set_text(text.data(), text.size());
      return !closed_[destination == STDERR_FILENO] && Send(message);
    };
    return {say, cancel, failed, output};
  }

  void SendTopology() {
    const absl::StatusOr<proto::Topology> topology = Topology::Describe();
    if (!topology.ok()) Fail(topology.status());
    proto::FromNode message;
    message.set_node(name_);
    message.set_topology(topology->SerializeAsString());
    Send(message);
  }

  // `ranks` is null if the node has none.
  static void HandleSignal(Ranks* ranks) {
    const sigset_t awaited = AwaitedSignals();
    siginfo_t info;
    const int signal = sigwaitinfo(&awaited, &info);
    if (signal == kOrphanedSignal) {
      KillDescendants();
      _exit(0);
    }
    if (signal < 0 || ranks == nullptr) return;
    if (signal == SIGCHLD) {
      ReapChildren([&](pid_t pid, int status) { ranks->OnChildExit(pid, status); });
    } else if (IsForRanks(signal)) {
      // Slurm sends its own signals to every process of the step.
      ranks->Signal(signal, /*ranks_have_it=*/info.si_pid != getpid());
    }
  }

  void Listen() {
    bool has_plan = false;
    const auto on_message = [&](uint32_t /*sender*/, const std::string& bytes) {
      proto::ToNodes message;
      if (!message.ParseFromString(bytes)) return;
      if (message.version() != kNodeProtocolVersion) {
        Fail(absl::FailedPreconditionError("this node has another version of pmi2run"));
      }
      if (message.body_case() == proto::ToNodes::kWantsTopology) SendTopology();
      if (message.has_plan() && !std::exchange(has_plan, true)) plan_.set_value(message.plan());
      if (message.exit()) _exit(0);
      if (message.body_case() == proto::ToNodes::kExit) kill(getpid(), kOrphanedSignal);
      if (message.body_case() == proto::ToNodes::kSignal)
        kill(getpid(), static_cast<int>(message.signal()));
      if (message.body_case() == proto::ToNodes::kClosedOutput)
        closed_[message.closed_output() == STDERR_FILENO] = true;
      // A rank that does not read its input must not keep signals from being heard.
      if (message.body_case() == proto::ToNodes::kInput && input_ >= 0)
        std::thread(&Node::GiveInput, this, message.input()).detach();
    };
    LineDecoder(on_message, [](absl::string_view) {}).ReadFrom(STDIN_FILENO).IgnoreError();
    if (!has_plan) _exit(0);
    kill(getpid(), kOrphanedSignal);
  }

  void GiveInput(const std::string& bytes) {
    if (!bytes.empty() && WriteOutput(input_, bytes)) return AskForInput();
    close(input_.exchange(-1));
  }

  void AskForInput() {
    proto::FromNode message;
    message.set_wants_input(true);
    Send(message);
  }

  bool Send(const proto::FromNode& message) {
    const std::string lines = EncodeLines(index_, message.SerializeAsString());
    const MutexLock lock(send_mutex_);
    return WriteOutput(STDOUT_FILENO, lines);
  }

  static uint32_t TaskNumber() {
    uint32_t number = 0;
    return absl::SimpleAtoi(OwnVariable("SLURM_PROCID"), &number) ? number : 0;
  }

  const std::string name_ = OwnVariable("SLURMD_NODENAME");
  const uint32_t index_ = TaskNumber();
  std::promise<proto::Plan> plan_;
  bool has_failed_[2] = {};           // Whether a rank has, with a status or by a signal.
  std::atomic<int> input_ = -1;       // Leads to the rank that reads it.
  std::atomic<bool> closed_[2] = {};  // Whether the reader of output, or of errors, has gone.
  Mutex send_mutex_;                  // Keeps the lines of one message together.
};

}  // namespace

void ServeNode(const sigset_t& rank_signal_mask) { Node().Run(rank_signal_mask); }

}  // namespace wireup::pmi2run
