#include "pmi2/pmix/host/agent_link.h"

#include <utility>

#include "pmi2/pmix/host_process.h"

namespace wireup::pmi {
namespace {

using proto::pmix::Response;

pmix_status_t StatusOf(Response::Outcome outcome) {
  switch (outcome) {
    case Response::OK:
      return PMIX_SUCCESS;
    case Response::NOT_FOUND:
      return PMIX_ERR_NOT_FOUND;
    case Response::DUPLICATE:
      return PMIX_ERR_DUPLICATE_KEY;
    case Response::TIMED_OUT:
      return PMIX_ERR_TIMEOUT;
    case Response::OVER_LIMIT:
      return PMIX_ERR_OUT_OF_RESOURCE;
    default:
      return PMIX_ERR_UNREACH;
  }
}

}  // namespace

AgentLink::AgentLink(EventLoop& loop, UniqueFd socket,
                     std::function<void(const proto::Message&)> on_message)
    : on_message_(std::move(on_message)),
      links_(loop, *this, kHostLinkTimeoutSeconds, /*memory_budget=*/SIZE_MAX),
      link_(links_.Adopt(std::move(socket))) {}

void AgentLink::Tell(proto::pmix::Event event, OnAnswer on_done) {
  if (on_done) event.set_id(Await(std::move(on_done)));
  proto::Message message;
  event.SerializeToString(message.mutable_pmix());
  Send(message);
}

void AgentLink::Ask(proto::Question question, OnAnswer on_answer) {
  if (question.ByteSizeLong() > kMaxMessageBytes - 4096) {
    return on_answer(AnswerMessage(0, "the request is too large").answer());
  }
  question.set_id(Await(std::move(on_answer)));
  proto::Message message;
  *message.mutable_question() = std::move(question);
  Send(message);
}

void AgentLink::AskLeader(const proto::pmix::Request& request, OnResponse done) {
  proto::Question question;
  request.SerializeToString(question.mutable_pmix());
  Ask(std::move(question), [done = std::move(done)](const proto::Answer& answer) {
    Response response;
    const bool answered = answer.error().empty() && response.ParseFromString(answer.value());
    done(answered ? StatusOf(response.outcome()) : PMIX_ERR_UNREACH, response);
  });
}

bool AgentLink::Flush() {
  links_.Flush();
  return !lost_;
}

uint64_t AgentLink::Await(OnAnswer on_answer) {
  awaited_[++last_id_] = std::move(on_answer);
  return last_id_;
}

void AgentLink::OnMessage(LinkId /*link*/, const proto::Message& message) {
  if (!message.has_answer()) return on_message_(message);
  if (const auto entry = awaited_.extract(message.answer().id())) entry.mapped()(message.answer());
}

}  // namespace wireup::pmi
