#include "drivers/guard/asker.h"

#include <chrono>

#include "absl/strings/str_cat.h"

namespace wireup::guard {
namespace {

// Each try has a nonce of its own, so that the other host can tell a repeat from a replay.
constexpr uint64_t kTryBits = 7;
constexpr std::chrono::milliseconds kFirstWait(50);  // It doubles with each try.
constexpr uint32_t kTries = 4;
constexpr uint32_t kTriesForProof = 6;
constexpr std::chrono::milliseconds kSweepPeriod(10);
// Linux says "unreachable" only once a second.
constexpr std::chrono::seconds kRememberRefusal(1);

// The interface tells hosts apart only if the address does not.
Route Normal(Route route) {
  if (!route.remote.address.is_link_local() && !(route.local && route.local->is_link_local())) {
    route.interface = 0;
  }
  return route;
}

bool IsReplyTo(const proto::Message& reply, const proto::Message& request) {
  return (reply.body_case() == proto::Message::kProof && request.has_prove()) ||
         (reply.has_answer() && request.has_question()) ||
         (reply.has_forgotten() && request.has_forget());
}

absl::Status Silence(const Route& route) {
  return absl::UnavailableError(
      absl::StrCat("its host does not answer on UDP port ", route.remote.port));
}

}  // namespace

std::string ProofText(uint64_t nonce, const net::IpAddress& address, uint64_t token) {
  // Slurm's daemons take a credential whose text starts with 1 only if that has three bytes. So
  // whoever asks for a proof cannot pass it off as the signature of a message of Slurm's.
  return absl::StrCat("\1wireup-guard ", nonce, " ", address.text(), " ", token);
}

void Asker::Ask(Route route, proto::Message request, Done done) {
  route = Normal(route);
  if (hosts_.size() >= max_hosts_) ForgetStrangers();
  Host& host = hosts_[route];
  if (now_ < host.refused_until) return done(host.refusal);
  // Hosts that may be anyone's share one allowance.
  if ((host.token == 0 ? waiting_for_proof_ : host.waiting.size()) >= kMaxWaitingRequests) {
    return done(absl::UnavailableError("too many calls wait for its host"));
  }
  host.waiting.push_back({route, std::move(request), std::move(done)});
  if (host.token == 0) ++waiting_for_proof_;
  Pump(route);
}

void Asker::ForgetStrangers() {
  std::erase_if(hosts_, [](const auto& each) {
    return each.second.token == 0 && each.second.open == 0 && !each.second.is_proving;
  });
  max_hosts_ = 2 * hosts_.size() + 256;
}

void Asker::Pump(const Route& route) {
  Host& host = hosts_.at(route);
  const auto open = [&](Request request) {
    const auto entry = open_.emplace(Unguessable() & ~kTryBits, std::move(request)).first;
    ++host.open;
    Send(entry->first, entry->second);
  };
  if (host.token == 0 && !host.waiting.empty() && !std::exchange(host.is_proving, true)) {
    Request proof = {route};
    proof.message.mutable_prove();
    open(std::move(proof));
  }
  while (host.token != 0 && !host.waiting.empty() && host.open < kMaxOpenRequests) {
    open(std::move(host.waiting.front()));
    host.waiting.pop_front();
  }
}

void Asker::Send(uint64_t nonce, Request& request) {
  request.message.set_nonce(nonce + request.tries);
  request.due = now_ + kFirstWait * (1 << request.tries++);
  means_.send(request.route, request.message);
}

Asker::Requests::iterator Asker::FindRequest(const Route& route, uint64_t nonce) {
  const auto found = open_.find(nonce & ~kTryBits);
  const bool fits = found != open_.end() && found->second.route.remote == route.remote &&
                    (nonce & kTryBits) < found->second.tries;
  return fits ? found : open_.end();
}

Asker::Request Asker::Close(Requests::iterator request) {
  --hosts_.at(request->second.route).open;
  return std::move(open_.extract(request).mapped());
}

bool Asker::OnReply(const Route& route, const proto::Message& reply) {
  const auto found = FindRequest(route, reply.nonce());
  if (found == open_.end() || !IsReplyTo(reply, found->second.message)) return false;
  Request request = Close(found);
  const Route key = request.route;
  Host& host = hosts_.at(key);
  if (reply.body_case() == proto::Message::kProof) {
    CheckProof(key, reply);
  } else if (host.token != 0 && reply.token() == host.token) {
    request.done(reply);
  } else {
    // Its service has restarted, or the address has changed hands.
    if (std::exchange(host.token, 0) != 0) waiting_for_proof_ += host.waiting.size();
    request.tries = 0;
    host.waiting.push_front(std::move(request));
    ++waiting_for_proof_;
  }
  Pump(key);
  return true;
}

void Asker::CheckProof(const Route& route, const proto::Message& reply) {
  const uint64_t token = reply.token();
  const std::string expected = ProofText(reply.nonce(), route.remote.address, token);
  means_.verify(reply.proof(), [=, this](const absl::StatusOr<std::string>& text) {
    Host& host = hosts_.at(route);
    host.is_proving = false;
    if (absl::IsUnavailable(text.status())) return Fail(route, text.status());
    if (!text.ok() || *text != expected || token == 0) {
      return Fail(route, absl::PermissionDeniedError(absl::StrCat(
                             "its host lacks the cluster's key: ",
                             text.ok() ? "the proof is another's" : text.status().message())));
    }
    host.token = token;
    waiting_for_proof_ -= host.waiting.size();
    Pump(route);
  });
}

void Asker::OnBounce(const Route& route, const proto::Message& request) {
  const auto found = FindRequest(route, request.nonce());
  if (found != open_.end()) {
    GiveUp(found, absl::PermissionDeniedError("its host runs no wireup-guard"));
  }
}

void Asker::GiveUp(Requests::iterator open, const absl::Status& error) {
  const Request request = Close(open);
  if (request.message.has_prove()) {
    hosts_.at(request.route).is_proving = false;
  } else {
    request.done(error);
  }
  Fail(request.route, error);
}

// Ends the requests that wait for the host.
void Asker::Fail(const Route& route, const absl::Status& error) {
  Host& host = hosts_.at(route);
  if (absl::IsPermissionDenied(error)) {
    host.refusal = error;
    host.refused_until = now_ + kRememberRefusal;
  }
  if (host.token == 0) waiting_for_proof_ -= host.waiting.size();
  for (const Request& request : std::exchange(host.waiting, {})) request.done(error);
}

void Asker::Advance(Time now) {
  now_ = now;
  if (now < next_sweep_) return;
  next_sweep_ = now + kSweepPeriod;
  for (auto next = open_.begin(); next != open_.end();) {
    const auto each = next++;
    Request& request = each->second;
    if (now < request.due) continue;
    if (request.tries < (request.message.has_prove() ? kTriesForProof : kTries)) {
      Send(each->first, request);
    } else {
      GiveUp(each, Silence(request.route));
    }
  }
}

bool Asker::IsBusy(const Route& route) const {
  const auto found = hosts_.find(Normal(route));
  return found != hosts_.end() && found->second.waiting.size() > kMaxOpenRequests;
}

}  // namespace wireup::guard
