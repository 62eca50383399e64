#include "drivers/guard/responder.h"

#include <optional>
#include <utility>

#include "common/log.h"

namespace wireup::guard {
namespace {

constexpr size_t kRememberedNonces = 14000;  // And as many older ones.
constexpr size_t kMaxTokens = 65536;
constexpr size_t kMaxWaiting = 4096;

}  // namespace

void Responder::OnDatagram(const Datagram& datagram) {
  if (datagram.bounced) {
    if (datagram.message) context_.asker.OnBounce(datagram.route, *datagram.message);
    return;
  }
  const char* cause = datagram.message && datagram.route.local
                          ? OnMessage(datagram.route, *datagram.message)
                          : "malformed";
  if (cause != nullptr) ++dropped_[cause];
}

const char* Responder::OnMessage(const Route& route, const proto::Message& message) {
  const uint64_t nonce = message.nonce();
  // Only root can send from the guard's port.
  if (route.remote.port != context_.duty.options.port && !message.has_refusals_query()) {
    return "unsolicited";
  }
  if (message.body_case() == proto::Message::kProof || message.has_answer() ||
      message.has_forgotten() || message.has_refusals()) {
    return context_.asker.OnReply(route, message) ? nullptr : "unsolicited";
  }
  if (IsReplay(nonce)) return "replayed";

  if (message.has_prove()) {
    Prove(route, nonce);
  } else if (message.has_refusals_query()) {
    TellRefusals(route, message);
  } else if (message.has_forget()) {
    const std::optional<Flow> flow = FromProto(message.forget());
    if (!flow || flow->source.address != route.remote.address) return "malformed";
    if (to_forget_.size() < kMaxWaiting) to_forget_.emplace_back(route, nonce, *flow);
  } else {
    const proto::Question& question = message.question();
    const std::optional<Flow> flow = FromProto(question.flow());
    // A host learns only of calls to itself.
    if (!flow || flow->source.address != *route.local ||
        (question.to_many() ? !flow->is_udp()
                            : flow->destination.address != route.remote.address)) {
      return "malformed";
    }
    callers_.Answer(context_.claims.AsThisHostSees(flow->Reversed()).Reversed(), route.interface,
                    question, [=, this](const proto::Caller& caller) {
                      proto::Message reply;
                      *reply.mutable_answer() = caller;
                      Reply(route, nonce, std::move(reply));
                    });
  }
  return nullptr;
}

bool Responder::IsReplay(uint64_t nonce) {
  if (nonces_.size() >= kRememberedNonces) older_nonces_ = std::exchange(nonces_, {});
  return older_nonces_.contains(nonce) || !nonces_.insert(nonce).second;
}

uint64_t Responder::TokenFor(const Route& route) {
  if (tokens_.size() > kMaxTokens) tokens_.clear();
  uint64_t& token = tokens_[route.remote.address];
  if (token == 0) token = Unguessable();
  return token;
}

void Responder::Reply(const Route& route, uint64_t nonce, proto::Message reply) {
  reply.set_nonce(nonce);
  if (!reply.has_refusals()) reply.set_token(TokenFor(route));
  link_.Send(route, Encode(reply));
}

void Responder::Prove(const Route& route, uint64_t nonce) {
  if (proving_.size() >= kMaxWaiting || !proving_.insert(route).second) return;
  const std::string text = ProofText(nonce, *route.local, TokenFor(route));
  signer_.Run([this, text] { return cluster_.Sign(text); },
              [=, this](const absl::StatusOr<std::string>& credential) {
                proving_.erase(route);
                if (!credential.ok()) return LogError(credential.status().message());
                proto::Message reply;
                reply.set_proof(*credential);
                Reply(route, nonce, std::move(reply));
              });
}

// wireupctl is a caller like any other: its host says whose it is.
void Responder::TellRefusals(const Route& route, const proto::Message& request) {
  const Flow flow = {.source = route.remote,
                     .destination = {*route.local, context_.duty.options.port}};
  const bool is_local = context_.addresses.Has(route.remote.address);
  proto::Question question;
  question.set_listener_uid(request.refusals_query().owner());
  judge_.Identify(
      flow, is_local ? kLoopbackInterface : route.interface, question,
      [=, this](const absl::StatusOr<proto::Caller>& caller) {
        const auto& query = request.refusals_query();
        proto::Message reply;
        proto::Refusals& refusals = *reply.mutable_refusals();
        if (!caller.ok()) {
          refusals.set_error(std::string(caller.status().message()));
        } else if (caller->found() && (caller->uid() == 0 || caller->uid() == query.owner())) {
          refusals = refusals_.Find(query);
        } else {
          refusals.set_error("only the job's user and root may ask");
        }
        Reply(route, request.nonce(), std::move(reply));
      });
}

void Responder::OnQueueEmpty() {
  for (const auto& [route, nonce, flow] : std::exchange(to_forget_, {})) {
    judge_.Forget(context_.claims.AsThisHostSees(flow));
    proto::Message reply;
    reply.mutable_forgotten();
    Reply(route, nonce, std::move(reply));
  }
}

}  // namespace wireup::guard
