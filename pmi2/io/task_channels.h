#ifndef WIREUP_PMI2_IO_TASK_CHANNELS_H_
#define WIREUP_PMI2_IO_TASK_CHANNELS_H_

#include <csignal>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pmi2/core/agent/agent.h"
#include "pmi2/io/event_loop.h"
#include "wireup/node_agent.h"

namespace wireup::pmi {

// The sockets and processes of a node's tasks: turns what they do into events of an Agent.
// All but task_end and Announce must be called on the loop's thread.
//
// A task is gone when its process exits or its socket closes, whichever comes first: a wrapper
// script may outlive its program, and a daemon may keep the socket open.
class TaskChannels {
 public:
  // All three must outlive it.
  TaskChannels(EventLoop& loop, Agent& agent, const NodeOptions& launcher);

  absl::Status Open(size_t tasks);

  // For the task's own process, between fork and exec. Announce tells the agent that the process
  // exists, and `error` if it cannot run its program.
  int task_end(int task) const { return task_end_numbers_[task]; }
  void Announce(int task, absl::string_view error) const;

  // A further client of a lone task. Its end is not the task's.
  void AddClient(UniqueFd socket);

  // As in TaskPort. `passed` is a descriptor to send along, or -1.
  void Reply(int client, absl::string_view bytes, int passed);
  size_t UnreadBytes(int client) const { return clients_[client].output.size(); }
  void HangUp(int client);

  // As AgentHost::InspectTasks.
  void Inspect(uint16_t meeting_port, proto::NodeStatus& status) const;

  // Call it after each turn of the loop.
  void Flush();

  // EndAll sends SIGTERM, and SIGKILL two seconds later. After either, a task that announces itself
  // is killed at once. See NodeExtras for what `extras`, which must outlive this, changes.
  void EndAll(const NodeExtras& extras);
  void KillAll();
  // Whether that SIGKILL is still to come, and may still be needed.
  bool kill_is_due() const { return end_signal_ == SIGTERM && !all_exited_; }

  // The task's program has been interrupted. Unless the task exits soon, it may start another.
  void OnProgramLost(int task);

  // The launcher says that every task has ended.
  void DeclareAllGone();

 private:
  struct Client {
    std::unique_ptr<EventLoop::Watch> socket;
    std::string output;
    int passed = -1;  // Goes with the next byte of output.
  };

  struct Task {
    UniqueFd task_end;  // Ours to close once the task has its own.
    UniqueFd process;   // A pidfd, where the kernel has them.
    std::unique_ptr<EventLoop::Watch> exit_watch;
    bool announced = false;
    bool leaving = false;
    bool signalled = false;  // By us, before it began to leave.
    bool gone = false;
  };

  void ReadAnnouncements();
  void PollUnannounced();
  bool Watch(int client, UniqueFd socket);
  void OnSocketEvents(int client, uint32_t events);
  // As recv.
  ssize_t Read(int client);
  void Write(int client);
  void CloseSocket(int client);
  void SignalAll(const NodeExtras& extras);
  // The task counts as gone from now on, even if its process runs on.
  void BeginLeaving(int task);
  std::optional<TaskExit> FindExit(int task) const;
  void AwaitExit(int task, EventLoop::Duration waited);
  void Finish(int task, const std::optional<TaskExit>& exit);

  EventLoop& loop_;
  Agent& agent_;
  const NodeOptions& launcher_;
  std::vector<Task> tasks_;
  std::vector<Client> clients_;        // As in PmiFrontEnd.
  std::vector<int> task_end_numbers_;  // Never changes, so a forked child can rely on it.
  UniqueFd announcer_;
  std::unique_ptr<EventLoop::Watch> announcements_;
  std::vector<int> touched_;
  int spared_ = -1;
  int end_signal_ = 0;
  bool all_exited_ = false;
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_IO_TASK_CHANNELS_H_
