#include "pmi2/core/leader/other_steps.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "pmi2/core/leader/relay.h"

namespace wireup::pmi {
namespace {

using proto::pmix::Request;
using proto::pmix::Response;

// MPICH connects and disconnects without our help. So steps that share a name count as connected.
constexpr char kSharedName[] = "";

constexpr char kOutOfReach[] = "; other jobs and users cannot be reached";

bool IsMiss(const proto::Question& lookup, const proto::Answer& answer) {
  Response response;
  return !answer.error().empty() ||
         (lookup.subject_case() == proto::Question::kPmix &&
          response.ParseFromString(answer.value()) && response.outcome() == Response::NOT_FOUND);
}

}  // namespace

OtherSteps::OtherSteps(const proto::Job& job, const SpawnedJobs& spawned_jobs, PmixRequests& pmix,
                       LeaderHost& host, Delegate& delegate)
    : job_(job),
      namespaces_(job),
      spawned_jobs_(spawned_jobs),
      pmix_(pmix),
      host_(host),
      delegate_(delegate),
      links_(job, host),
      ports_(pmix) {}

// Events.

void OtherSteps::OnQuestion(LinkId from, const proto::Question& question) {
  if (question.job() == job_.id()) program_ = std::max(program_, question.program());
  Errand errand = {from};
  Address(question, errand);
  if (errand.step.empty() && !errand.port && errand.name.empty()) {
    delegate_.Serve(from, question);
    return ports_.Advance();
  }
  errand.question = question;
  ++last_id_;
  Errand& kept = errands_[last_id_] = std::move(errand);
  if (Pursue(last_id_, kept)) errands_.erase(last_id_);
}

void OtherSteps::OnCall(const proto::Inquiry& call) {
  links_.OnCall(call);
  Advance();
}

void OtherSteps::OnStepsCalled(const std::vector<std::string>& steps) {
  links_.OnStepsCalled(steps);
  Advance();
}

void OtherSteps::OnMessage(LinkId link, const proto::Message& message) {
  switch (message.body_case()) {
    case proto::Message::kStepGreeting:
      links_.OnGreeting(link, message.step_greeting());
      return Advance();
    case proto::Message::kQuestion:
      return ServeStep(link, message.question());
    case proto::Message::kAnswer:
      return OnAnswer(link, message.answer());
    case proto::Message::kDeparture:
      return OnDeparture(links_.JobAt(link), message.departure());
    case proto::Message::kGoodbye:
      host_.Close(link);
      return Unlink(link);
    default:
      return;
  }
}

void OtherSteps::OnLinkLost(LinkId link, absl::string_view cause) {
  proto::Departure departure;
  departure.set_description(absl::StrCat("the launcher is lost (", cause, ")"));
  OnDeparture(links_.JobAt(link), departure);
  Unlink(link);
}

void OtherSteps::OnTick() {
  links_.OnTick();
  Advance();
}

// Passing questions on.

std::string OtherSteps::StepOf(const std::string& job) const {
  const bool is_own = job == job_.id() || absl::StartsWith(job, job_.id() + "-");
  return is_own ? job_.id() : job.substr(0, job.find('-'));
}

void OtherSteps::Address(const proto::Question& question, Errand& errand) {
  if (const std::string* job = JobAsked(question); job != nullptr && !IsOwn(*job)) {
    errand.step = StepOf(*job);
  }
  if (question.subject_case() == proto::Question::kLookup) {
    missed_name_.clear();
    if (!spawned_jobs_.Publishes(question.lookup())) errand.name = question.lookup();
  }
  Request request;
  if (question.subject_case() != proto::Question::kPmix ||
      !request.ParseFromString(question.pmix()))
    return;
  if (request.has_collective()) {
    errand.step = Enter(request.collective());
  } else if (request.body_case() == proto::pmix::Request::kAbandon) {
    // Only the step that holds the collective acts on it, and no errand has the id 0.
    proto::Message message;
    message.mutable_question()->set_pmix(question.pmix());
    links_.SendToAll(message);
  } else if (std::optional<PortKey> key = FindPortKey(request)) {
    if (!IsOwnPort(*key)) errand.port = std::move(key);
  } else if (const auto& keys = request.lookup().keys();
             !keys.empty() && request.lookup().awaited() == 0) {
    missed_name_.clear();
    const auto is_here = [this](const std::string& name) { return pmix_.Publishes(name); };
    if (std::ranges::none_of(keys, is_here)) errand.name = keys[0];
  }
}

std::string OtherSteps::Enter(const Request::Collective& collective) {
  if (collective.jobs().empty()) return "";
  // The key is the kind, or "before" and the kind, and then the members.
  const std::string& key = collective.key();
  const std::string members =
      key.substr(std::min(key.find(namespaces_.OfJob(collective.jobs(0))), key.size()));
  const absl::string_view rest = absl::StripPrefix(key, "before ");
  const absl::string_view kind = rest.substr(0, rest.find(' '));
  std::string first = job_.id();
  for (const std::string& job : collective.jobs()) {
    if (IsOwn(job)) continue;
    const std::string step = StepOf(job);
    first = std::min(first, step);
    if (kind == "connect") Connect(step, members);
    // Open MPI disconnects with a fence.
    const auto found = connections_.find(step);
    if (found != connections_.end() && (kind == "disconnect" || kind == "fence")) {
      found->second.members.erase(members);
    }
  }
  return first == job_.id() ? "" : first;
}

bool OtherSteps::IsOwnPort(const PortKey& key) const {
  const auto opened = [&](const std::string& job) { return key.IsOf(namespaces_.OfJob(job)); };
  return opened(job_.id()) || std::ranges::any_of(spawned_jobs_.Ids(), opened);
}

void OtherSteps::Advance() {
  for (auto entry = errands_.begin(); entry != errands_.end();) {
    entry = Pursue(entry->first, entry->second) ? errands_.erase(entry) : std::next(entry);
  }
}

bool OtherSteps::Pursue(uint64_t id, Errand& errand) {
  if (errand.at != kNoLink || AskNext(id, errand)) return false;
  if (errand.search == 0) errand.search = links_.Search();
  if (!links_.HasFinished(errand.search)) return false;
  GiveUp(errand);
  return true;
}

bool OtherSteps::AskNext(uint64_t id, Errand& errand) {
  const std::map<std::string, LinkId> links = links_.ByJob();
  for (const auto& [job, unused] : links) {
    const bool may_know = errand.port ? errand.port->IsOf(namespaces_.OfJob(job))
                                      : errand.step.empty() || errand.step == job;
    // The first job speaks for those that it has spawned.
    const auto step = links.find(StepOf(job));
    if (!may_know || step == links.end() || !errand.asked.insert(step->first).second) continue;
    proto::Message message;
    *message.mutable_question() = errand.question;
    message.mutable_question()->set_id(id);
    errand.at = step->second;
    host_.Send(errand.at, Encode(message));
    return true;
  }
  return false;
}

void OtherSteps::GiveUp(const Errand& errand) {
  // This step may have published it during the search.
  if (!errand.name.empty() && !spawned_jobs_.Publishes(errand.name) &&
      !pmix_.Publishes(errand.name)) {
    missed_name_ = errand.name;
  }
  if (!errand.step.empty() && errand.question.subject_case() == proto::Question::kPmix)
    ended_.insert(errand.step);
  // A spawn must not depend on how Open MPI numbers its jobs.
  if (!errand.port || spawned_jobs_.any_running()) {
    return delegate_.Serve(errand.from, errand.question);
  }
  const std::string error = absl::StrCat("no running step of this job has opened the port ",
                                         errand.port->port, kOutOfReach);
  host_.Report(error);
  host_.Send(errand.from, Encode(AnswerMessage(errand.question.id(), error)));
}

void OtherSteps::OnAnswer(LinkId link, const proto::Answer& answer) {
  const auto entry = errands_.find(answer.id());
  if (entry == errands_.end()) return;
  Errand& errand = entry->second;
  errand.at = kNoLink;
  if (errand.name.empty() || !IsMiss(errand.question, answer)) {
    if (errand.question.subject_case() == proto::Question::kLookup)
      Connect(links_.JobAt(link), kSharedName);
    proto::Message message;
    *message.mutable_answer() = answer;
    message.mutable_answer()->set_id(errand.question.id());
    host_.Send(errand.from, Encode(message));
  } else if (!Pursue(entry->first, errand)) {
    return;
  }
  errands_.erase(entry);
}

void OtherSteps::ServeStep(LinkId link, const proto::Question& question) {
  if (question.subject_case() == proto::Question::kLookup &&
      spawned_jobs_.Publishes(question.lookup())) {
    Connect(links_.JobAt(link), kSharedName);
  }
  if (question.subject_case() != proto::Question::kPmix) return delegate_.Serve(link, question);
  ports_.OnQuestion(link, question);
  ports_.Advance();
}

// Failures.

void OtherSteps::Announce(const proto::Departure& departure) {
  // MPI libraries give up without saying why the name is missing.
  if (!missed_name_.empty() && !departure.expected() && !departure.no_sign_of_crash()) {
    host_.Report(absl::StrCat("no step of this job had published \"",
                              std::exchange(missed_name_, {}), "\"", kOutOfReach));
  }
  const Frame frame = Encode(DepartureMessage(departure));
  for (const auto& [job, link] : links_.ByJob()) {
    if (job != blamed_) host_.Send(link, frame);
  }
}

void OtherSteps::OnJobFailed(const std::string& cause) {
  proto::Departure departure;
  departure.set_description(cause.empty() ? "the ranks were ended" : cause);
  departure.set_expected(cause.empty());
  Announce(departure);
}

void OtherSteps::Connect(const std::string& step, const std::string& members) {
  if (step == blamed_) blamed_.clear();
  Connections& connections = connections_[step];
  if (std::exchange(connections.program, program_) != program_) connections.members.clear();
  connections.members.insert(members);
}

void OtherSteps::OnDeparture(const std::string& step, const proto::Departure& departure) {
  const auto entry = connections_.find(step);
  if (entry == connections_.end() || entry->second.members.empty()) return;
  proto::Departure loss;
  loss.set_description(absl::StrCat("in the connected step ", step, ", ", departure.description()));
  loss.set_exit_status(std::max(departure.exit_status(), 1U));
  loss.set_rounds_completed(std::numeric_limits<uint64_t>::max());
  loss.set_without_finalize(true);
  loss.set_no_sign_of_crash(departure.no_sign_of_crash() || departure.expected());
  loss.set_program(entry->second.program);
  connections_.erase(entry);
  blamed_ = step;
  delegate_.OnPeerLost(loss);
}

void OtherSteps::Unlink(LinkId link) {
  if (const std::optional<std::string> job = links_.Forget(link)) {
    connections_.erase(*job);
    ended_.insert(*job);
  }
  ports_.OnLinkGone(link);
  pmix_.OnJobEnded();
  for (auto& [id, errand] : errands_) {
    if (errand.at == link) errand.at = kNoLink;
  }
  Advance();
}

}  // namespace wireup::pmi
