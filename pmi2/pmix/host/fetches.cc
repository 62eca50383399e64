#include "pmi2/pmix/host/fetches.h"

#include <chrono>
#include <optional>
#include <utility>

namespace wireup::pmi {

void Fetches::Fetching::Finish(pmix_status_t status) {
  if (done) std::exchange(done, nullptr)(status, status == PMIX_SUCCESS ? std::move(data) : "");
}

void Fetches::Fetch(const pmix_proc_t& owner, uint32_t timeout_seconds, OnData done) {
  const auto fetching = std::make_shared<Fetching>(Fetching{.done = std::move(done)});
  if (timeout_seconds > 0) {
    loop_.After(std::chrono::seconds(timeout_seconds),
                [fetching] { fetching->Finish(PMIX_ERR_TIMEOUT); });
  }
  jobs_.Introduce({owner.nspace}, [=, this](bool known) {
    // For the job's own keys it is enough that libpmix now has them.
    if (known && owner.rank == PMIX_RANK_WILDCARD) return fetching->Finish(PMIX_SUCCESS);
    if (!known || owner.rank >= jobs_.SizeOf(owner.nspace)) {
      return fetching->Finish(PMIX_ERR_NOT_FOUND);
    }
    fetching->question.mutable_routed()->set_job(*own_.namespaces.JobOf(owner.nspace));
    fetching->question.mutable_routed()->set_rank(owner.rank);
    AskOwner(fetching);
  });
}

void Fetches::AskOwner(const std::shared_ptr<Fetching>& fetching) {
  agent_.Ask(fetching->question, [this, fetching](const proto::Answer& answer) {
    proto::pmix::Fetched piece;
    if (!answer.found() || !piece.ParseFromString(answer.value())) {
      return fetching->Finish(PMIX_ERR_NOT_FOUND);
    }
    fetching->data += piece.data();
    if (piece.rest() == 0) return fetching->Finish(PMIX_SUCCESS);
    proto::pmix::Errand errand;
    errand.set_rest(piece.rest());
    errand.SerializeToString(fetching->question.mutable_routed()->mutable_payload());
    AskOwner(fetching);
  });
}

void Fetches::OnQuestion(const proto::Question& question) {
  const uint64_t ticket = question.id();
  proto::pmix::Errand errand;
  errand.ParseFromString(question.routed().payload());
  if (auto rest = rests_.extract(errand.rest())) return SendPiece(ticket, std::move(rest.mapped()));
  const std::optional<int> task = own_.TaskOf(question.routed().rank());
  if (!task || errand.rest() != 0 || clients_.NeverCommits(*task)) {
    return agent_.Send(AnswerMessage(ticket));
  }
  awaited_tasks_[ticket] = *task;
  using Context = std::pair<Fetches*, uint64_t>;
  const auto on_data = [](pmix_status_t status, char* data, size_t size, void* context) {
    const std::unique_ptr<Context> fetch(static_cast<Context*>(context));
    fetch->first->loop_.Post(
        [self = fetch->first, id = fetch->second, found = status == PMIX_SUCCESS,
         bytes = std::string(data, data + size)] { self->OnCommitted(id, found, bytes); });
  };
  const pmix_proc_t owner = MakeProc(own_.name, question.routed().rank());
  PMIx_server_dmodex_request(&owner, on_data, new Context(this, ticket));
}

void Fetches::FailHopeless() {
  std::erase_if(awaited_tasks_, [this](const auto& entry) {
    if (!clients_.NeverCommits(entry.second)) return false;
    agent_.Send(AnswerMessage(entry.first));
    return true;
  });
}

void Fetches::OnCommitted(uint64_t ticket, bool found, std::string data) {
  if (awaited_tasks_.erase(ticket) == 0) return;
  found ? SendPiece(ticket, std::move(data)) : agent_.Send(AnswerMessage(ticket));
}

void Fetches::SendPiece(uint64_t ticket, std::string data) {
  proto::pmix::Fetched piece;
  if (data.size() > kPieceBytes) {
    piece.set_rest(++last_rest_);
    rests_[last_rest_] = data.substr(kPieceBytes);
    data.resize(kPieceBytes);
  }
  piece.set_data(std::move(data));
  proto::Message message = AnswerMessage(ticket);
  message.mutable_answer()->set_found(true);
  piece.SerializeToString(message.mutable_answer()->mutable_value());
  agent_.Send(message);
}

}  // namespace wireup::pmi
