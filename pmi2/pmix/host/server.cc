#include "pmi2/pmix/host/server.h"

#include <utility>

#include "common/remove_tree.h"
#include "common/status.h"
#include "pmi2/pmix/host/listener_hooks.h"
#include "pmi2/pmix/host/store_repairs.h"

namespace wireup::pmi {

using proto::pmix::Event;

Server::Server(EventLoop& loop, OwnJob own, AgentLink& agent)
    : loop_(loop),
      own_(std::move(own)),
      agent_(agent),
      jobs_(own_, agent),
      collectives_(loop, own_, agent, jobs_),
      clients_(loop, own_, agent, collectives_),
      fetches_(loop, own_, agent, jobs_, clients_) {}

absl::Status Server::Start(pmix_server_module_t& upcalls) {
  HookListeners();
  RETURN_IF_ERROR(jobs_.StartServer(&upcalls));
  if (!ListenerIsHooked()) return absl::InternalError("libpmix listens by means unknown to us");
  if (!own_.store_directory.empty() && !SharedStoreIsRepaired()) {
    return absl::InternalError("libpmix sets up its shared store by means unknown to us");
  }
  Event event;
  event.set_started(true);
  agent_.Tell(std::move(event));
  return absl::OkStatus();
}

void Server::OnCommand(const proto::pmix::Command& command) {
  if (command.body_case() == proto::pmix::Command::kFenceData)
    collectives_.OnRoundData(command.fence_data());
  if (command.has_surroundings()) {
    step_directory_ = command.surroundings().directory();
    jobs_.AddSurroundings(command.surroundings());
    if (own_.job.fault_tolerant()) PassOnLosses(/*known=*/0);
    Event event;
    event.set_ready(true);
    agent_.Tell(std::move(event));
  }
  if (command.body_case() == proto::pmix::Command::kTaskGone) {
    clients_.OnGone(static_cast<int>(command.task_gone()));
    fetches_.FailHopeless();
  }
}

// libpmix keeps each event for the clients that have yet to ask for it.
void Server::PassOnLosses(uint32_t known) {
  proto::pmix::Request request;
  request.set_await_losses(known);
  agent_.AskLeader(request, [this, known](pmix_status_t status, const auto& response) {
    if (status != PMIX_SUCCESS) return agent_.Fail("the launcher can no longer tell of lost ranks");
    const pmix_proc_t self = MakeProc(kServerNamespace, 0);
    for (const proto::pmix::Process& lost : response.lost()) {
      const pmix_proc_t rank = MakeProc(own_.namespaces.OfJob(lost.job()), lost.rank());
      auto* details = new Infos;
      details->Add(PMIX_EVENT_AFFECTED_PROC, &rank, PMIX_PROC);
      PMIx_Notify_event(
          PMIX_ERR_PROC_TERM_WO_SYNC, &self, PMIX_RANGE_LOCAL, details->data(), details->size(),
          [](pmix_status_t, void* sent) { delete static_cast<Infos*>(sent); }, details);
    }
    PassOnLosses(known + response.lost_size());
  });
}

// The agent removes the same files, but it may have been killed.
void Server::RemoveFiles() {
  if (clients_.any_unfinished()) PMIx_server_finalize();
  if (!step_directory_.empty()) RemoveTree(step_directory_).IgnoreError();
}

void Server::Spawn(proto::Spawn spawn,
                   const std::function<void(pmix_status_t, std::string name)>& done) {
  proto::Question question;
  *question.mutable_spawn() = std::move(spawn);
  agent_.Ask(std::move(question), [this, done](const proto::Answer& answer) {
    if (!answer.error().empty()) return done(PMIX_ERR_JOB_FAILED_TO_LAUNCH, "");
    // The parent gets the new job's keys with the answer, unless that job has ended already.
    const std::string name = own_.namespaces.OfJob(answer.value());
    jobs_.Introduce({name}, [done, name](bool /*known*/) { done(PMIX_SUCCESS, name); });
  });
}

void Server::Abort(int task, int code, const std::string& text, const std::function<void()>& done) {
  Event event;
  event.mutable_abort()->set_task(task);
  event.mutable_abort()->set_code(code);
  event.mutable_abort()->set_text(text.substr(0, 1024));
  agent_.Tell(std::move(event), [done](const proto::Answer&) { done(); });
}

}  // namespace wireup::pmi
