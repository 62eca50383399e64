#include "drivers/job_firewall/held_syns.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "common/log.h"
#include "common/mutex.h"
#include "common/periodic_thread.h"
#include "drivers/job_firewall/slurm_listener.h"
#include "drivers/job_firewall/syn_socket.h"

namespace wireup::job_firewall {
namespace {

// For each user. Beyond it a SYN is dropped, and its sender tries again.
constexpr size_t kMaxWaitingSyns = 1024;
constexpr std::chrono::milliseconds kRetryPause(200);
constexpr int kQuietTries = 5;
constexpr char kMayHang[] = "salloc, sattach and Slurm's libpmi may hang in jobs: ";

class Answerer {
 public:
  [[noreturn]] void Run(uint16_t log_group);

 private:
  struct Call {
    Syn syn;
    std::vector<net::Socket> listeners;
  };

  void Take(Syn syn);
  void AnswerCallsTo(uid_t user);
  // If there are none, the user's thread must end.
  std::vector<Call> NextCallsTo(uid_t user);

  absl::Status last_listing_;  // Only Take uses it.
  Mutex mutex_;
  // Each user here has a thread, so that one user's processes cannot delay another's calls.
  std::map<uid_t, std::vector<Call>> waiting_ ABSL_GUARDED_BY(mutex_);
};

void Answerer::Run(uint16_t log_group) {
  absl::StatusOr<SynSocket> socket = SynSocket::Open(log_group);
  // A slurmd that is exiting may have the group for a moment longer.
  for (int64_t tries = 1; !socket.ok(); ++tries, socket = SynSocket::Open(log_group)) {
    if (tries == kQuietTries) LogError(kMayHang, socket.status().message());
    std::this_thread::sleep_for(kRetryPause);
  }
  while (true) {
    for (Syn& syn : socket->Receive()) Take(std::move(syn));
  }
}

void Answerer::Take(Syn syn) {
  absl::StatusOr<std::vector<net::Socket>> listeners = net::ListenersOn(syn.destination_port());
  if (std::exchange(last_listing_, listeners.status()).ok() && !listeners.ok()) {
    LogError(kMayHang, "cannot list sockets (module tcp_diag): ", listeners.status().message());
  }
  // The SYN may be for any of the port's listeners, so all must be Slurm's.
  if (!listeners.ok() || listeners->empty() || !std::ranges::all_of(*listeners, HasSlurmsBacklog)) {
    return SendVerdict(syn, /*admit=*/false);
  }

  const uid_t user = listeners->front().info.idiag_uid;
  const MutexLock lock(mutex_);
  try {
    if (!waiting_.contains(user)) {
      StartBackgroundThread([this, user] { AnswerCallsTo(user); }).detach();
    }
  } catch (const std::system_error& error) {
    return LogError("cannot start a thread for a connection to a job: ", error.what());
  }
  std::vector<Call>& calls = waiting_[user];
  if (calls.size() < kMaxWaitingSyns) calls.push_back({std::move(syn), *std::move(listeners)});
}

void Answerer::AnswerCallsTo(uid_t user) {
  for (auto calls = NextCallsTo(user); !calls.empty(); calls = NextCallsTo(user)) {
    std::map<uint32_t, bool> by_inode;
    const auto is_slurms = [&](const net::Socket& listener) {
      const auto [entry, is_new] = by_inode.try_emplace(listener.info.idiag_inode);
      if (is_new) entry->second = listener.info.idiag_uid == user && IsHeldBySlurm(listener);
      return entry->second;
    };
    for (const Call& call : calls) {
      SendVerdict(call.syn, std::ranges::all_of(call.listeners, is_slurms));
    }
  }
}

std::vector<Answerer::Call> Answerer::NextCallsTo(uid_t user) {
  const MutexLock lock(mutex_);
  std::vector<Call> calls = std::exchange(waiting_[user], {});
  if (calls.empty()) waiting_.erase(user);
  return calls;
}

}  // namespace

void StartAnsweringHeldSyns(uint16_t log_group) {
  StartBackgroundThread([answerer = new Answerer, log_group] {
    answerer->Run(log_group);
  }).detach();
}

}  // namespace wireup::job_firewall
