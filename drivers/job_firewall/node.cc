#include "drivers/job_firewall/node.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/strings/match.h"
#include "absl/time/time.h"
#include "common/file.h"
#include "common/hostlist.h"
#include "common/log.h"
#include "common/mutex.h"
#include "common/periodic_thread.h"
#include "common/status.h"
#include "drivers/job_firewall/early_move.h"
#include "drivers/job_firewall/firewall.h"
#include "drivers/job_firewall/greeting_socket.h"
#include "drivers/job_firewall/greetings.h"
#include "drivers/job_firewall/held_syns.h"
#include "drivers/job_firewall/join.h"
#include "drivers/job_firewall/new_guard.h"
#include "drivers/net/interfaces.h"
#include "drivers/net/table_watch.h"

namespace wireup::job_firewall {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;
using Clock = std::chrono::steady_clock;

// A guard outlasts its last step by this much, so that a run of short steps sets it up only once.
constexpr seconds kLinger(1);
constexpr absl::Duration kSweepPeriod = absl::Seconds(5);
// How long a step waits for a node of its own, and then fails.
constexpr seconds kWaitForStepNodes(10);
// How long a new guard waits for any other node. The job may have lost that one, and goes on.
constexpr seconds kWaitForJobNodes(5);

// Never 0.
uint64_t NewNonce() {
  std::random_device random;
  return uint64_t{random()} << 32 | random() | 1;
}

void LogIfError(const absl::Status& status) {
  if (!status.ok()) LogError(status.message());
}

class Node {
 public:
  Node(SwitchHost host, const Options& options)
      : host_(std::move(host)),
        port_(options.port),
        self_({.name = host_.node_name}),
        firewall_(DescribeSite(host_, options), GuardRecords()) {}

  absl::Status Run();

 private:
  // The slurmstepds that are connected for a guard.
  struct Use {
    std::set<uint32_t> components;
    int steps = 0;
    Clock::time_point last_left;
    Clock::time_point patient_until;

    bool active() const { return steps > 0 || Clock::now() < last_left + kLinger; }
  };

  void Serve(int connection);
  absl::StatusOr<uint32_t> Hold(uint32_t component);
  absl::StatusOr<proto::JoinReply> Enter(uint32_t job_id, pid_t pid,
                                         const proto::JoinRequest& request);
  absl::Status WaitForPeers(const Guard& guard, const std::vector<std::string>& step_nodes)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Leave(uint32_t job_id, pid_t pid);

  // Starts whatever has failed to start so far.
  absl::Status Prepare(bool has_peers) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status NoticeAddresses() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Greet(const Guard& guard) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Answer(const std::vector<GreetingSocket::Received>& batch);
  void Sweep();

  const SwitchHost host_;
  const uint16_t port_;
  Mutex mutex_;
  std::condition_variable_any heard_;
  ThisNode self_ ABSL_GUARDED_BY(mutex_);
  Firewall firewall_ ABSL_GUARDED_BY(mutex_);
  std::map<uint32_t, Use> uses_ ABSL_GUARDED_BY(mutex_);
  std::optional<GreetingSocket> socket_ ABSL_GUARDED_BY(mutex_);
  std::unique_ptr<net::TableWatch> watch_ ABSL_GUARDED_BY(mutex_);
  PeriodicThread sweeper_{kSweepPeriod, [this] { Sweep(); }};
};

absl::Status Node::Run() {
  // From Slurm 23.11 a new slurmd starts before the old one exits. A child inherits no such lock.
  const std::string path = absl::StrCat(kStateDirectory, "/slurmd");
  const UniqueFd only_slurmd(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (lockf(only_slurmd.get(), F_LOCK, 0) != 0) return ErrnoError("cannot lock ", path);
  ASSIGN_OR_RETURN(const UniqueFd listener, ListenForSteps());
  StartAnsweringHeldSyns(port_);
  {
    const MutexLock lock(mutex_);
    firewall_.Recover();
    for (auto& [job_id, guard] : firewall_.guards()) RestartGreetings(guard, NewNonce());
    const absl::Status status = Prepare(/*has_peers=*/true);
    if (status.ok())
      LogInfo("guards the ports of jobs; ", firewall_.guards().size(), " are running");
    LogIfError(WithContext(status, "jobs will fail on this node"));
  }
  sweeper_.RunWithin(absl::ZeroDuration());
  while (true) {
    const auto connection =
        std::make_shared<UniqueFd>(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    try {
      if (connection->valid()) {
        StartBackgroundThread([this, connection] { Serve(connection->get()); }).detach();
        continue;
      }
    } catch (const std::system_error& error) {
      LogError("cannot start a thread for a step: ", error.what());
    }
    std::this_thread::sleep_for(milliseconds(100));
  }
}

void Node::Serve(int connection) {
  ucred sender = {};
  socklen_t size = sizeof(sender);
  getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &sender, &size);
  std::optional<uint32_t> held;
  const auto join = [&](const proto::JoinRequest& request) -> absl::StatusOr<proto::JoinReply> {
    if (!held) {
      ASSIGN_OR_RETURN(held, Hold(request.job_id()));
    }
    return Enter(*held, sender.pid, request);
  };
  while (true) {
    proto::JoinRequest request;
    const absl::Status received = ReceiveMessage(connection, request);
    if (absl::IsUnavailable(received)) break;
    const absl::StatusOr<proto::JoinReply> joined = received.ok() ? join(request) : received;
    proto::JoinReply reply = joined.value_or(proto::JoinReply());
    reply.set_error(std::string(joined.status().message()));
    if (!SendMessage(connection, reply).ok()) break;
  }
  if (held) Leave(*held, sender.pid);
}

// Returns the id of the job's guard, which exists from now until Leave.
absl::StatusOr<uint32_t> Node::Hold(uint32_t component) {
  {
    const MutexLock lock(mutex_);
    for (auto& [job_id, use] : uses_) {
      if (!use.active() || !use.components.contains(component)) continue;
      ++use.steps;
      return job_id;
    }
  }
  if (CurrentOptions(host_).value_or(Options{.port = port_}).port != port_) {
    LogWarning("JobFirewallPort stays ", port_, " until slurmd is restarted");
  }
  ASSIGN_OR_RETURN(Guard described, NewGuard(host_, component));
  const uint32_t job_id = described.job_id;

  const MutexLock lock(mutex_);
  RETURN_IF_ERROR(Prepare(!described.peers.empty()));
  RETURN_IF_ERROR(Merge(std::move(described), firewall_.guards()));
  RestartGreetings(firewall_.guards().at(job_id), NewNonce());
  firewall_.changed().insert(job_id);
  Use& use = uses_[job_id];
  use.components.insert(component);
  use.patient_until = Clock::now() + kWaitForJobNodes;
  ++use.steps;
  return job_id;
}

absl::StatusOr<proto::JoinReply> Node::Enter(uint32_t job_id, pid_t pid,
                                             const proto::JoinRequest& request) {
  ASSIGN_OR_RETURN(const std::vector<std::string> nodes, ExpandHostlist(request.step_nodes()));
  ASSIGN_OR_RETURN(const Openings openings, AllowedOpenings(host_, request.network()));
  ASSIGN_OR_RETURN(const std::string current, CgroupOf(pid));
  if (host_.only_accounting_uses_cgroups && absl::EndsWith(current, "slurmstepd.scope/system")) {
    return absl::FailedPreconditionError(
        "jobacct_gather/cgroup would move its tasks to a new cgroup after they have started: set "
        "ProctrackType=proctrack/cgroup");
  }

  Cgroup group;
  {
    const MutexLock lock(mutex_);
    Guard& guard = firewall_.guards().at(job_id);
    firewall_.DropRemovedGroups(guard);
    ASSIGN_OR_RETURN(group, Cgroup::Make(JobCgroup(current, request.job_id(), self_.name)));
    if (std::ranges::count(guard.groups, group.id, &Cgroup::id) == 0) {
      guard.groups.push_back(group);
      firewall_.changed().insert(job_id);
    }
    if (openings != Openings() && openings != guard.openings) {
      guard.step_openings[pid] = openings;
      firewall_.changed().insert(job_id);
    }
    if (const auto launcher = net::IpAddress::Parse(request.launcher_address());
        launcher.ok() && (!guard.is_batch || request.launcher_in_other_job()) &&
        std::ranges::count(guard.launchers, *launcher) == 0) {
      guard.launchers.push_back(*launcher);
      firewall_.changed().insert(job_id);
    }
    RETURN_IF_ERROR(firewall_.Commit());
    Greet(guard);
  }
  if (group.is_ours() && current != group.path) {
    // The kernel may take milliseconds over this.
    RETURN_IF_ERROR(group.Add(pid));
    MoveEarlyAtEachFork();
  }

  const MutexLock lock(mutex_);
  const Guard& guard = firewall_.guards().at(job_id);
  RETURN_IF_ERROR(WaitForPeers(guard, nodes));
  proto::JoinReply reply;
  reply.set_open(guard.openings.all || openings.all);
  reply.set_probe_port(port_);
  return reply;
}

absl::Status Node::WaitForPeers(const Guard& guard, const std::vector<std::string>& step_nodes) {
  const Clock::time_point start = Clock::now();
  milliseconds pause(50);
  for (Clock::time_point repeat = start + pause;; heard_.wait_until(mutex_, repeat)) {
    std::vector<std::string> silent;
    for (const auto& [node, peer] : guard.peers) {
      if (!peer.settled()) silent.push_back(node);
    }
    if (silent.empty()) return firewall_.Commit();

    const Clock::time_point now = Clock::now();
    if (now >= uses_[guard.job_id].patient_until) {
      const bool needed = std::ranges::any_of(step_nodes, [&](const std::string& node) {
        return std::ranges::binary_search(silent, node);
      });
      const std::string problem = absl::StrCat("no answer from ", RangedHostlist(silent),
                                               " on UDP port ", port_, " (JobFirewallPort)");
      if (!needed) {
        LogWarning("job ", guard.job_id, " goes on, and refuses the silent nodes: ", problem);
        return firewall_.Commit();
      }
      if (now >= start + kWaitForStepNodes) return absl::DeadlineExceededError(problem);
    }
    if (now < repeat) continue;
    Greet(guard);
    pause = std::min(2 * pause, milliseconds(500));
    repeat = now + pause;
  }
}

void Node::Leave(uint32_t job_id, pid_t pid) {
  const MutexLock lock(mutex_);
  Use& use = uses_[job_id];
  --use.steps;
  use.last_left = Clock::now();
  if (use.steps == 0) sweeper_.RunWithin(absl::FromChrono(kLinger));
  if (firewall_.guards().at(job_id).step_openings.erase(pid) == 0) return;
  firewall_.changed().insert(job_id);
  LogIfError(firewall_.Commit());
}

absl::Status Node::Prepare(bool has_peers) {
  if (watch_ == nullptr) {
    RETURN_IF_ERROR(firewall_.Commit());
    const auto restore = [this] {
      const MutexLock lock(mutex_);
      return firewall_.Rebuild();
    };
    const auto is_ours = [this] {
      const MutexLock lock(mutex_);
      return firewall_.OwnsTable();
    };
    ASSIGN_OR_RETURN(
        watch_, net::TableWatch::Start(kTableFamily, kTableName, restore, is_ours, kInputChain));
  }
  if (!has_peers) return absl::OkStatus();
  if (!socket_) {
    ASSIGN_OR_RETURN(GreetingSocket opened, GreetingSocket::Open(port_));
    StartBackgroundThread([this, &socket = socket_.emplace(std::move(opened))] {
      while (true) Answer(socket.Receive());
    }).detach();
  }
  return NoticeAddresses();
}

absl::Status Node::NoticeAddresses() {
  ASSIGN_OR_RETURN(const std::vector<net::InterfaceAddress> entries, net::ListAddresses());
  std::vector<net::IpAddress> addresses;
  for (const net::InterfaceAddress& entry : entries) {
    if (!entry.address.is_loopback()) addresses.push_back(entry.address);
  }
  if (addresses.size() > kMaxNodeAddresses) {
    return absl::OutOfRangeError(
        absl::StrCat("this node has more than ", kMaxNodeAddresses, " addresses"));
  }
  if (addresses == self_.addresses) return absl::OkStatus();
  self_.addresses = std::move(addresses);
  for (auto& [job_id, guard] : firewall_.guards()) RestartGreetings(guard, NewNonce());
  return absl::OkStatus();
}

void Node::Greet(const Guard& guard) {
  for (const auto& [node, peer] : guard.peers) {
    if (socket_ && !peer.settled()) {
      socket_->Send(peer.slurm_address, GreetingFor(self_, guard, peer));
    }
  }
}

void Node::Answer(const std::vector<GreetingSocket::Received>& batch) {
  const MutexLock lock(mutex_);
  std::vector<std::pair<net::IpAddress, proto::Greeting>> answers;
  for (const auto& [source, greeting] : batch) {
    auto answer = Hear(self_, greeting, firewall_.guards(), firewall_.changed());
    if (!answer) continue;
    const net::IpAddress& destination =
        answer->absent()
            ? source
            : firewall_.guards().at(greeting.job_id()).peers.at(greeting.node()).slurm_address;
    answers.emplace_back(destination, *std::move(answer));
  }
  const absl::Status status = firewall_.Commit();
  LogIfError(status);
  for (const auto& [destination, answer] : answers) {
    if (status.ok() && socket_) socket_->Send(destination, answer);
  }
  heard_.notify_all();
}

void Node::Sweep() {
  const MutexLock lock(mutex_);
  std::vector<uint32_t> ended;
  bool has_peers = false;
  for (auto& [job_id, guard] : firewall_.guards()) {
    has_peers |= !guard.peers.empty();
    const Use& use = uses_[job_id];
    if (use.steps == 0 && use.active()) {
      sweeper_.RunWithin(absl::FromChrono(use.last_left + kLinger - Clock::now()));
    } else if (use.steps == 0 && std::ranges::none_of(guard.groups, &Cgroup::HasProcesses)) {
      ended.push_back(job_id);
    }
    // Steps that began under an earlier slurmd have no connection.
    const auto has_ended = [](const auto& step) { return kill(step.first, 0) != 0; };
    if (std::erase_if(guard.step_openings, has_ended) != 0) firewall_.changed().insert(job_id);
  }
  for (const uint32_t job_id : ended) uses_.erase(job_id);
  if (!ended.empty()) LogIfError(firewall_.Remove(ended));
  if (firewall_.guards().empty()) return;

  absl::Status status = Prepare(has_peers);
  status.Update(firewall_.Commit());
  LogIfError(status);
  for (const auto& [job_id, guard] : firewall_.guards()) {
    if (!firewall_.changed().contains(job_id)) Greet(guard);
  }
}

}  // namespace

absl::Status StartNodeThreads(const SwitchHost& host) {
  ASSIGN_OR_RETURN(const Options options, ReadOptions(host.settings));
  RETURN_IF_ERROR(MakeDirectories(ParentDirectory(kStateDirectory), 0755));
  RETURN_IF_ERROR(MakeDirectories(kStateDirectory, 0700));
  StartBackgroundThread([node = new Node(host, options)] { LogIfError(node->Run()); }).detach();
  return absl::OkStatus();
}

}  // namespace wireup::job_firewall
