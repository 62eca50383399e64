#include "pmi2/core/leader/pmix_requests.h"

#include <algorithm>
#include <utility>

namespace wireup::pmi {
namespace {

bool Expires(int64_t& ticks_left) { return ticks_left > 0 && --ticks_left == 0; }

}  // namespace

void PmixRequests::OnQuestion(LinkId from, const proto::Question& question) {
  Request request;
  if (!request.ParseFromString(question.pmix())) request.Clear();
  const Asker asker = {from, question.id()};
  // The first tick may come at once.
  const int64_t seconds = request.timeout_seconds();
  const int64_t ticks = seconds == 0 ? 0 : seconds * kTicksPerSecond + 1;
  switch (request.body_case()) {
    case Request::kPublish:
      Answer({asker}, Publish(request.publish()));
      lookups_.remove_if([this](const Lookup& lookup) { return TryToAnswer(lookup); });
      return;
    case Request::kUnpublish:
      return Answer({asker}, Unpublish(request.unpublish()));
    case Request::kLookup: {
      Lookup lookup = {asker, request.lookup(), ticks};
      if (TryToAnswer(lookup)) return;
      if (lookups_.size() == kMaxPmixWaits) return Answer({asker}, Response::OVER_LIMIT);
      return lookups_.push_back(std::move(lookup));
    }
    case Request::kCollective:
      return Enter(asker, request.collective(), ticks);
    case Request::kAbandon:
      if (abandoned_.size() == kMaxPmixWaits) abandoned_.clear();
      if (collectives_.contains(request.abandon())) abandoned_.insert(request.abandon());
      Close(request.abandon(), Response::MEMBER_LEFT);
      return Answer({asker}, Response::OK);
    case Request::kDismiss:
      Close(request.dismiss(), Response::OK);
      return Answer({asker}, Response::OK);
    case Request::kAwaitLosses:
      return AwaitLosses(asker, request.await_losses());
    default:
      return network_.Send(from, Encode(AnswerMessage(question.id(), "unknown request")));
  }
}

void PmixRequests::OnJobEnded() {
  std::erase_if(collectives_, [this](const auto& entry) { return FailIfJobEnded(entry.second); });
}

void PmixRequests::OnLoss(const proto::Loss& loss) {
  for (const uint32_t rank : loss.ranks()) {
    if (!gone_[loss.job()].insert(rank).second || !loss.without_finalize()) continue;
    lost_.emplace_back().set_job(loss.job());
    lost_.back().set_rank(rank);
  }
  for (const auto& [asker, known] : std::exchange(loss_waits_, {})) AwaitLosses(asker, known);
  for (auto entry = collectives_.begin(); entry != collectives_.end();) {
    Collective& collective = entry->second;
    if (!collective.counted.empty() && collective.jobs == std::vector{loss.job()}) {
      collective.counted.insert(loss.ranks().begin(), loss.ranks().end());
    }
    entry = TryToFinish(collective) ? collectives_.erase(entry) : std::next(entry);
  }
}

void PmixRequests::OnTick() {
  lookups_.remove_if([this](Lookup& lookup) {
    if (!Expires(lookup.ticks_left)) return false;
    Answer({lookup.asker}, Response::TIMED_OUT);
    return true;
  });
  for (auto entry = collectives_.begin(); entry != collectives_.end();) {
    const bool expired = Expires(entry->second.ticks_left);
    if (expired) Answer(entry->second.askers, Response::TIMED_OUT);
    entry = expired ? collectives_.erase(entry) : std::next(entry);
  }
}

bool PmixRequests::wants_ticks() const {
  return std::ranges::any_of(lookups_, [](const auto& one) { return one.ticks_left > 0; }) ||
         std::ranges::any_of(collectives_,
                             [](const auto& one) { return one.second.ticks_left > 0; });
}

// All of the names are published, or none.
PmixRequests::Response::Outcome PmixRequests::Publish(const Request::Publish& request) {
  std::set<std::string> keys;
  size_t bytes = 0;
  for (const proto::pmix::Name& name : request.names()) {
    if (names_.contains(name.key()) || !keys.insert(name.key()).second) return Response::DUPLICATE;
    bytes += name.ByteSizeLong();
  }
  if (names_.size() + keys.size() > kMaxPmixNames || name_bytes_ + bytes > kMaxPmixBytes) {
    return Response::OVER_LIMIT;
  }
  for (const proto::pmix::Name& name : request.names()) names_[name.key()] = name;
  name_bytes_ += bytes;
  return Response::OK;
}

PmixRequests::Response::Outcome PmixRequests::Unpublish(const Request::Unpublish& request) {
  std::vector<std::string> keys(request.keys().begin(), request.keys().end());
  if (keys.empty()) {
    for (const auto& [key, name] : names_) {
      const proto::pmix::Process& owner = name.owner();
      if (owner.job() == request.owner().job() && owner.rank() == request.owner().rank()) {
        keys.push_back(key);
      }
    }
  }
  const size_t before = names_.size();
  for (const std::string& key : keys) Remove(key);
  return keys.empty() || names_.size() < before ? Response::OK : Response::NOT_FOUND;
}

bool PmixRequests::TryToAnswer(const Lookup& lookup) {
  const auto& keys = lookup.request.keys();
  const int64_t found =
      std::ranges::count_if(keys, [this](auto& key) { return names_.contains(key); });
  if (found < std::min<int64_t>(lookup.request.awaited(), keys.size())) return false;
  Response response;
  for (const std::string& key : std::set(keys.begin(), keys.end())) {
    const auto name = names_.find(key);
    if (name == names_.end()) continue;
    *response.add_names() = name->second;
    if (name->second.until_read()) Remove(key);
  }
  Answer({lookup.asker}, found > 0 ? Response::OK : Response::NOT_FOUND, std::move(response));
  return true;
}

void PmixRequests::Remove(const std::string& key) {
  if (const auto name = names_.extract(key)) name_bytes_ -= name.mapped().ByteSizeLong();
}

void PmixRequests::Enter(const Asker& asker, const Request::Collective& part, int64_t ticks) {
  if (abandoned_.contains(part.key())) return Answer({asker}, Response::MEMBER_LEFT);
  if (collectives_.size() == kMaxPmixWaits && !collectives_.contains(part.key())) {
    return Answer({asker}, Response::OVER_LIMIT);
  }
  Collective& collective = collectives_[part.key()];
  collective.askers.push_back(asker);
  collective.jobs.assign(part.jobs().begin(), part.jobs().end());
  collective.members = part.members();
  collective.arrived += part.arrived();
  if (!part.tolerant_ranks().empty() && part.jobs_size() == 1) {
    if (collective.counted.empty()) collective.counted = gone_[part.jobs(0)];
    collective.counted.insert(part.tolerant_ranks().begin(), part.tolerant_ranks().end());
  }
  if (collective.ticks_left == 0) collective.ticks_left = ticks;
  // Every node must hear of the failure, so the collective goes on without its data.
  collective.too_large |= collective.data.size() + part.data().size() > kMaxPmixBytes;
  if (!collective.too_large) collective.data += part.data();
  if (TryToFinish(collective) || FailIfJobEnded(collective)) collectives_.erase(part.key());
}

bool PmixRequests::TryToFinish(Collective& collective) {
  if (std::max<uint64_t>(collective.arrived, collective.counted.size()) < collective.members) {
    return false;
  }
  Response response;
  if (!collective.too_large) response.set_data(std::move(collective.data));
  response.set_context_id(++last_context_id_);
  Answer(collective.askers, collective.too_large ? Response::OVER_LIMIT : Response::OK,
         std::move(response));
  return true;
}

void PmixRequests::AwaitLosses(const Asker& asker, size_t known) {
  if (known < lost_.size()) {
    Response response;
    for (size_t index = known; index < lost_.size(); ++index) *response.add_lost() = lost_[index];
    return Answer({asker}, Response::OK, std::move(response));
  }
  if (loss_waits_.size() == kMaxPmixWaits) return Answer({asker}, Response::OVER_LIMIT);
  loss_waits_.emplace_back(asker, known);
}

void PmixRequests::Close(const std::string& key, Response::Outcome outcome) {
  if (const auto collective = collectives_.extract(key))
    Answer(collective.mapped().askers, outcome);
}

bool PmixRequests::FailIfJobEnded(const Collective& collective) {
  if (std::ranges::all_of(collective.jobs, is_running_)) return false;
  Answer(collective.askers, Response::JOB_ENDED);
  return true;
}

void PmixRequests::Answer(const std::vector<Asker>& askers, Response::Outcome outcome,
                          Response response) {
  response.set_outcome(outcome);
  proto::Message message;
  response.SerializeToString(message.mutable_answer()->mutable_value());
  for (const Asker& asker : askers) {
    message.mutable_answer()->set_id(asker.question);
    network_.Send(asker.link, Encode(message));
  }
}

}  // namespace wireup::pmi
