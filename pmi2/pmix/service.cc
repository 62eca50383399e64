#include "pmi2/pmix/service.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "absl/strings/str_cat.h"
#include "common/status.h"
#include "pmi2/core/spawn_request.h"
#include "pmi2/pmix/environment.h"
#include "pmi2/pmix/names.h"

namespace wireup::pmi {
namespace {

// When a launcher kills a whole job, the host may be the first to die. That is no news.
constexpr EventLoop::Duration kHostDeathGrace(100);

constexpr EventLoop::Duration kRetryInterval(2);

// How long the first client waits for the node's other tasks to be bound and started.
constexpr int kStartTries = std::chrono::seconds(2) / kRetryInterval;

// After that a task does without the shared store.
constexpr int kStoreWaitMilliseconds = 60000;

}  // namespace

PmixService::PmixService(EventLoop& loop, Agent& agent, PmixOptions options, size_t max_fence_bytes,
                         std::function<void(int task)> on_task_lost)
    : loop_(loop),
      agent_(agent),
      options_(std::move(options)),
      on_task_lost_(std::move(on_task_lost)),
      front_end_(agent.services(), agent.ranks(), *this, max_fence_bytes),
      gate_(loop, options_.user, *this),
      files_(options_, agent.services().node().tasks.front().rank),
      links_(loop, *this, kHostLinkTimeoutSeconds, max_fence_bytes + 2 * kMaxMessageBytes) {
  agent.SetPmixFrontEnd(front_end_);
}

absl::Status PmixService::Open() {
  if (!StoreDirectory().empty()) {
    store_is_ready_.reset(eventfd(0, EFD_CLOEXEC));
    if (!store_is_ready_.valid()) return ErrnoError("eventfd");
  }
  RETURN_IF_ERROR(cpus_.Open(agent_.services().node().tasks.size()));
  RETURN_IF_ERROR(files_.Open());
  return gate_.Open();
}

void PmixService::OnJoined() {
  AgentServices& agent = agent_.services();
  variables_ = PmixVariables({Namespaces(agent.job()).OfJob(agent.job().id()), agent.node().name,
                              gate_.port(), StoreDirectory()},
                             Programs(ProgramOfRank()));
  if (!store_is_ready_.valid()) return;
  loop_.After({}, [this] {
    front_end_.StartHost();
    agent_.Advance();
  });
}

void PmixService::EnterTask(int task, TaskSetup& setup) const {
  gate_.ShareTaskNetwork();
  if (task == 0) files_.ShareTaskView();
  cpus_.EnterTask(task);
  if (pollfd ready = {.fd = store_is_ready_.get(), .events = POLLIN}; store_is_ready_.valid()) {
    TEMP_FAILURE_RETRY(poll(&ready, 1, kStoreWaitMilliseconds));
  }
  setup.environment.insert(setup.environment.end(), variables_.begin(), variables_.end());
  setup.environment.emplace_back("PMIX_RANK",
                                 absl::StrCat(agent_.services().node().tasks[task].rank));
}

void PmixService::Flush() {
  if (agent_.ranks().all_gone()) {
    gate_.Close();
    passed_connections_.clear();
  }
  if (link_ == kNoLink) return;
  if (agent_.ranks().all_gone()) {
    links_.Close(std::exchange(link_, kNoLink));
  } else {
    front_end_.ReportDepartures();
  }
  links_.Flush();
}

void PmixService::OnAdmitted(UniqueFd connection) {
  held_connection_ = std::move(connection);
  front_end_.StartHost();
  if (!std::exchange(has_had_client_, true)) SendSurroundings(kStartTries);
  PassConnection();
  agent_.Advance();
}

// Any user can dial the port, so this must not end the job.
void PmixService::OnRefused(uid_t owner) {
  if (std::exchange(reported_stranger_, true)) return;
  proto::Message message;
  message.set_trace(absl::StrCat(agent_.services().node().name,
                                 " refused a PMIx connection of uid ", owner,
                                 ", who is not the job's user"));
  agent_.services().TellLeader(message);
  agent_.Advance();
}

void PmixService::OnGateFailed(const absl::Status& cause) {
  Fail(cause.message());
  agent_.Advance();
}

void PmixService::CompleteSetup(proto::pmix::Setup& setup) {
  for (const int program : ProgramOfRank()) setup.add_program_of_rank(program);
  setup.set_store_directory(StoreDirectory());
}

void PmixService::SendToHost(const proto::Message& message) {
  if (!std::exchange(started_, true)) {
    auto host = HostProcess::Start(loop_, options_.host_program, options_.user, options_.group);
    if (!host.ok()) return Fail(host.status().message());
    host_ = *std::move(host);
    link_ = links_.Adopt(host_->TakeLink());
  }
  links_.Send(link_, Encode(message));
}

void PmixService::OnHostStarted() {
  if (store_is_ready_.valid()) eventfd_write(store_is_ready_.get(), 1);
}

void PmixService::OnHostReady() {
  if (!std::exchange(ready_, true) && held_connection_.valid()) PassConnection();
}

// Deferred, because the callback enters the agent again.
void PmixService::OnTaskLost(int task) {
  loop_.After({}, [this, task] { on_task_lost_(task); });
}

void PmixService::OnMessage(LinkId /*link*/, const proto::Message& message) {
  front_end_.OnHostMessage(message);
  agent_.Advance();
}

void PmixService::OnLinkLost(LinkId /*link*/, absl::string_view /*cause*/, bool /*was_up*/) {
  link_ = kNoLink;
  loop_.After(kHostDeathGrace, [this] {
    if (agent_.ranks().all_gone()) return;
    Fail(absl::StrCat(options_.host_program, " ", host_->DescribeEnd()));
    agent_.Advance();
  });
}

std::vector<int> PmixService::ProgramOfRank() const {
  const proto::Job& job = agent_.job();
  if (job.spawn().commands_size() < 2) return options_.program_of_rank;
  std::vector<int> programs;
  const int size = static_cast<int>(std::min(job.size(), kMaxSpawnedRanks));
  for (int rank = 0; rank < size; ++rank) programs.push_back(CommandOfRank(job.spawn(), rank));
  return programs;
}

std::string PmixService::StoreDirectory() const {
  return SharedStoreIsFaster() ? files_.host_directory() : "";
}

// The host gets no client before this. Every rank reads its neighbours' bindings as it starts.
void PmixService::SendSurroundings(int tries_left) {
  const int tasks = static_cast<int>(agent_.services().node().tasks.size());
  for (int task = 0; task < tasks && tries_left > 0; ++task) {
    if (!agent_.ranks().gone(task) && cpus_.IsStarting(task)) {
      return loop_.After(kRetryInterval, [=, this] { SendSurroundings(tries_left - 1); });
    }
  }
  if (link_ == kNoLink) return;
  if (options_.adopt_host) options_.adopt_host(host_->id());
  proto::pmix::Command command;
  proto::pmix::Surroundings& surroundings = *command.mutable_surroundings();
  surroundings.set_directory(files_.MakeDirectory());
  for (int task = 0; task < tasks; ++task) surroundings.add_cpu_lists(cpus_.ListOf(task));
  front_end_.Command(command);
}

void PmixService::PassConnection() {
  const bool can_try = ready_ && link_ != kNoLink;
  if (can_try && host_->PassConnection(held_connection_.get())) {
    const int fd = held_connection_.get();
    passed_connections_[fd] = loop_.Add(std::move(held_connection_), EPOLLRDHUP,
                                        [this, fd](uint32_t) { passed_connections_.erase(fd); });
  } else if (can_try) {
    loop_.After(kRetryInterval, [this] { PassConnection(); });
  }
  gate_.SetPaused(held_connection_.valid());
}

void PmixService::Fail(absl::string_view cause) {
  OnHostStarted();  // The tasks must not wait for it.
  AgentServices& agent = agent_.services();
  agent.Fail(absl::StrCat("PMIx failed on ", agent.node().name, ": ", cause), 1);
}

}  // namespace wireup::pmi
