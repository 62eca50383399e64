#include "pmi2/io/task_channels.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "absl/strings/numbers.h"
#include "common/pidfd.h"
#include "common/proc.h"
#include "common/status.h"
#include "pmi2/io/process_facts.h"
#include "pmi2/io/sockets.h"

namespace wireup::pmi {
namespace {

using Duration = EventLoop::Duration;

constexpr size_t kReadBytes = size_t{16} << 10;
constexpr size_t kMaxAnnouncementBytes = 1024;

// How long a task whose socket has closed is given to exit, so that the message can say how.
constexpr Duration kExitGrace(500);

constexpr Duration kUnannouncedInterval(1000);

// How long a task has to act on SIGTERM.
constexpr Duration kKillGrace(2000);

// We may be root, and the descriptor came from a user's process: it must name a child of ours.
void Signal(const UniqueFd& process, int signal) {
  siginfo_t info = {};
  if (PeekAtChild(process, info)) SignalProcess(process, signal);
}

// The wait status of a child that has exited and is not yet reaped.
std::optional<int> PeekWaitStatus(const UniqueFd& process) {
  siginfo_t info = {};
  if (!PeekAtChild(process, info) || info.si_pid == 0) return std::nullopt;
  return info.si_code == CLD_EXITED ? W_EXITCODE(info.si_status, 0) : W_EXITCODE(0, info.si_status);
}

}  // namespace

TaskChannels::TaskChannels(EventLoop& loop, Agent& agent, const NodeOptions& launcher)
    : loop_(loop), agent_(agent), launcher_(launcher) {}

absl::Status TaskChannels::Open(size_t tasks) {
  tasks_.resize(tasks);
  clients_.resize(tasks);
  for (int index = 0; index < std::ssize(tasks_); ++index) {
    ASSIGN_OR_RETURN(auto ends, SocketPair());
    Task& task = tasks_[index];
    task.task_end = std::move(ends.second);
    task_end_numbers_.push_back(task.task_end.get());
    if (!Watch(index, std::move(ends.first))) return ErrnoError("cannot watch a task's socket");
  }
  ASSIGN_OR_RETURN(auto ends, SocketPair(SOCK_SEQPACKET));
  announcer_ = std::move(ends.second);
  announcements_ =
      loop_.Add(std::move(ends.first), EPOLLIN, [this](uint32_t) { ReadAnnouncements(); });
  if (announcements_ == nullptr) return ErrnoError("cannot watch for tasks");
  loop_.After(kUnannouncedInterval, [this] { PollUnannounced(); });
  return absl::OkStatus();
}

void TaskChannels::Announce(int task, absl::string_view error) const {
  // A pidfd, unlike a pid, means the same in every namespace and is never reused.
  const UniqueFd self = OpenProcess(getpid());
  const std::string text = absl::StrCat(task, " ", error).substr(0, kMaxAnnouncementBytes);
  while (SendWithDescriptor(announcer_.get(), text, self.get(), 0) < 0 && errno == EINTR) {
  }
}

void TaskChannels::AddClient(UniqueFd socket) {
  const std::optional<int> client = agent_.AddClient();
  if (!client) return;
  if (*client == std::ssize(clients_)) clients_.emplace_back();
  if (!Watch(*client, std::move(socket))) agent_.OnClientClosed(*client);
}

void TaskChannels::Reply(int client, absl::string_view bytes, int passed) {
  Client& state = clients_[client];
  if (state.socket == nullptr) return;
  if (passed >= 0) state.passed = passed;
  if (state.output.empty()) touched_.push_back(client);
  state.output.append(bytes.data(), bytes.size());
}

void TaskChannels::HangUp(int client) {
  if (const auto& socket = clients_[client].socket) shutdown(socket->fd(), SHUT_WR);
}

void TaskChannels::Inspect(uint16_t meeting_port, proto::NodeStatus& status) const {
  std::optional<PortSockets> at_port;  // The tasks share a network.
  for (int task = 0; task < std::ssize(tasks_); ++task) {
    const pid_t pid = FindExit(task) ? 0 : PidOf(tasks_[task].process);
    const pid_t program = pid == 0 ? 0 : Unwrap(pid);
    status.add_pids(program);
    status.mutable_process_states()->push_back(ProcessState(program));
    if (meeting_port == 0 || pid == 0 || status.states(task) != proto::RANK_NOT_CONNECTED) continue;
    if (!at_port) at_port = SocketsAtPort(pid, meeting_port);
    const bool is_there =
        FamilyHoldsAny(pid, at_port->callers) || FamilyHoldsAny(pid, at_port->listeners);
    status.set_states(task, is_there ? proto::RANK_AT_MEETING : proto::RANK_BEFORE_MEETING);
  }
}

void TaskChannels::Flush() {
  for (size_t i = 0; i < touched_.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows.
    const int client = touched_[i];
    const Client& state = clients_[client];
    if (state.socket == nullptr) continue;
    if (!state.output.empty()) Write(client);
    state.socket->SetEvents((agent_.pmi().WantsBytes(client) ? uint32_t{EPOLLIN} : 0) |
                            (state.output.empty() ? 0 : uint32_t{EPOLLOUT}));
  }
  touched_.clear();
}

void TaskChannels::EndAll(const NodeExtras& extras) {
  spared_ = extras.terminal_task;
  end_signal_ = SIGTERM;
  // Deferred, because it enters the agent again.
  loop_.After({}, [this, &extras] { SignalAll(extras); });
}

void TaskChannels::SignalAll(const NodeExtras& extras) {
  // A rank that has left by itself may be why the job failed.
  for (int task = 0; task < std::ssize(tasks_); ++task) {
    if (const std::optional<TaskExit> exit = FindExit(task)) {
      BeginLeaving(task);
      Finish(task, exit);
    }
    agent_.OnProgramGone(task);
    tasks_[task].signalled = !tasks_[task].leaving;
  }
  if (spared_ >= 0) BeginLeaving(spared_);
  if (extras.terminate) extras.terminate();
  for (const Task& task : tasks_) {
    if (!extras.terminate) Signal(task.process, SIGTERM);
    Signal(task.process, SIGCONT);
  }
  loop_.After(kKillGrace, [this] { KillAll(); });
}

void TaskChannels::KillAll() {
  end_signal_ = SIGKILL;
  for (int task = 0; task < std::ssize(tasks_); ++task) {
    if (task != spared_) Signal(tasks_[task].process, SIGKILL);
  }
}

void TaskChannels::DeclareAllGone() {
  all_exited_ = true;
  for (int task = 0; task < std::ssize(tasks_); ++task) {
    BeginLeaving(task);
    Finish(task, FindExit(task));
  }
}

void TaskChannels::ReadAnnouncements() {
  char bytes[kMaxAnnouncementBytes];
  while (true) {
    UniqueFd process;
    const ssize_t size = ReceiveWithDescriptor(announcements_->fd(), bytes, process);
    if (size <= 0) return;
    const absl::string_view text(bytes, size);
    const size_t space = text.find(' ');
    size_t index = 0;
    if (!absl::SimpleAtoi(text.substr(0, space), &index) || index >= tasks_.size()) continue;
    Task& task = tasks_[index];
    if (std::exchange(task.announced, true)) continue;
    task.task_end.reset();
    task.process = std::move(process);
    const int number = static_cast<int>(index);
    if (end_signal_ != 0 && number != spared_) Signal(task.process, SIGKILL);
    task.exit_watch = loop_.Add(UniqueFd(fcntl(task.process.get(), F_DUPFD_CLOEXEC, 0)), EPOLLIN,
                                [this, number](uint32_t) { BeginLeaving(number); });
    agent_.OnTaskStarted(number, text.substr(space + 1));
  }
}

// A task can die before it announces itself, and then only the launcher knows.
void TaskChannels::PollUnannounced() {
  bool any = false;
  for (int task = 0; task < std::ssize(tasks_); ++task) {
    if (tasks_[task].announced || tasks_[task].leaving) continue;
    if (FindExit(task)) BeginLeaving(task);
    any = true;
  }
  if (any) loop_.After(kUnannouncedInterval, [this] { PollUnannounced(); });
}

bool TaskChannels::Watch(int client, UniqueFd socket) {
  clients_[client].socket = loop_.Add(std::move(socket), EPOLLIN, [this, client](uint32_t events) {
    OnSocketEvents(client, events);
  });
  return clients_[client].socket != nullptr;
}

void TaskChannels::OnSocketEvents(int client, uint32_t events) {
  touched_.push_back(client);
  if ((events & (EPOLLHUP | EPOLLERR)) == 0) {
    if ((events & EPOLLIN) == 0) return;
    if (const ssize_t size = Read(client); size > 0 || (size < 0 && errno == EAGAIN)) return;
  }
  ReadAnnouncements();
  CloseSocket(client);
  if (client >= std::ssize(tasks_)) {
    agent_.OnClientClosed(client);
    return OnProgramLost(0);
  }
  // A task that never spoke on this socket may do so elsewhere, or never need to.
  const bool has_other_ways = agent_.serves_pmix() || agent_.job().lone() || agent_.job().torch();
  if (!has_other_ways || agent_.pmi().HasGreeted(client) || tasks_[client].exit_watch == nullptr)
    BeginLeaving(client);
}

ssize_t TaskChannels::Read(int client) {
  char* buffer = loop_.scratch().data();
  const ssize_t size = recv(clients_[client].socket->fd(), buffer, kReadBytes, MSG_DONTWAIT);
  if (size > 0) agent_.OnClientBytes(client, absl::string_view(buffer, size));
  return size;
}

void TaskChannels::Write(int client) {
  Client& state = clients_[client];
  const ssize_t sent =
      SendWithDescriptor(state.socket->fd(), state.output, state.passed, MSG_DONTWAIT);
  if (sent < 0 && errno == EAGAIN) return;
  state.passed = -1;
  state.output.erase(0, sent < 0 ? state.output.size() : sent);
  if (!agent_.pmi().WantsBytes(client)) agent_.OnRepliesRead(client);
}

void TaskChannels::OnProgramLost(int task) {
  // The next program could not tell that round from one of its own. And a loss is for good.
  if (agent_.ranks().in_round(task) || agent_.job().fault_tolerant()) return BeginLeaving(task);
  loop_.After(kExitGrace, [this, task] {
    // One that we have signalled is no cause of anything.
    if (!tasks_[task].leaving && !tasks_[task].signalled) agent_.OnProgramGone(task);
  });
}

void TaskChannels::BeginLeaving(int task) {
  Task& state = tasks_[task];
  if (state.leaving) return;
  ReadAnnouncements();  // Its start comes before its end.
  state.leaving = true;
  state.exit_watch.reset();
  CloseSocket(task);
  // A lone task's last requests can be on any of the further sockets.
  for (int client = static_cast<int>(tasks_.size()); client < std::ssize(clients_); ++client)
    CloseSocket(client);
  AwaitExit(task, {});
}

void TaskChannels::CloseSocket(int client) {
  Client& state = clients_[client];
  if (state.socket == nullptr) return;
  // After this, reads give what has been sent and then the end, whoever else holds the other end.
  shutdown(state.socket->fd(), SHUT_RDWR);
  while (Read(client) > 0) {
  }
  state.socket.reset();
  state.output = {};
}

std::optional<TaskExit> TaskChannels::FindExit(int task) const {
  std::optional<int> status = PeekWaitStatus(tasks_[task].process);
  if (!status) status = launcher_.wait_status(task);
  if (!status) return std::nullopt;
  return TaskExit{*status, tasks_[task].signalled || launcher_.signalled(task)};
}

void TaskChannels::AwaitExit(int task, Duration waited) {
  const std::optional<TaskExit> exit = FindExit(task);
  if (exit || waited >= kExitGrace || agent_.ranks().has_finalized(task)) return Finish(task, exit);
  const Duration delay = std::max(waited / 2, Duration(1));
  loop_.After(delay, [this, task, next = waited + delay] { AwaitExit(task, next); });
}

void TaskChannels::Finish(int task, const std::optional<TaskExit>& exit) {
  if (!std::exchange(tasks_[task].gone, true)) agent_.OnTaskGone(task, exit);
}

}  // namespace wireup::pmi
