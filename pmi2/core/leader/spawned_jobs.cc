#include "pmi2/core/leader/spawned_jobs.h"

#include <algorithm>

#include "common/status.h"
#include "pmi2/core/spawn_request.h"

namespace wireup::pmi {
namespace {

// A spawn often comes just after the end of an earlier one, whose slots are about to come free.
constexpr int kWaitForSlotsTicks = 10 * kTicksPerSecond;

// A launcher that was told to end its job has this long to do so.
constexpr int kKillTicks = 5 * kTicksPerSecond;

}  // namespace

SpawnedJobs::SpawnedJobs(const proto::Job& first, SlotMap slots, int spawn_timeout_seconds,
                         LeaderHost& host)
    : first_(first),
      slots_(slots),
      slots_at_best_(std::move(slots)),
      spawn_timeout_seconds_(spawn_timeout_seconds),
      host_(host) {}

void SpawnedJobs::OnQuestion(LinkId from, const proto::Question& question) {
  if (!question.has_spawn()) return host_.Send(from, Encode(ServeName(question)));
  Request request = {from, question};
  if (const absl::Status valid = CheckSpawn(question.spawn()); !valid.ok()) {
    Refuse(request, valid.message());
  } else if (jobs_.size() + waiting_.size() >= kMaxSpawnedJobs) {
    Refuse(request, absl::StrCat("at most ", kMaxSpawnedJobs, " spawned jobs run at once"));
  } else if (!TryToLaunch(request, /*may_wait=*/true)) {
    waiting_.push_back(std::move(request));
  }
}

void SpawnedJobs::OnStarted(LinkId link) {
  Job& job = jobs_.at(link);
  if (!job.request) return;
  proto::Message message = AnswerMessage(job.request->question.id());
  message.mutable_answer()->set_value(job.id);
  host_.Send(job.request->from, Encode(message));
  job.request.reset();
  job.started = true;
}

bool SpawnedJobs::OnFailure(LinkId link, absl::string_view message) {
  Job& job = jobs_.at(link);
  if (!job.started) Abandon(link, job, message);
  return job.started;
}

std::optional<std::string> SpawnedJobs::OnLauncherExit(LinkId link,
                                                       std::optional<int> exit_status) {
  const auto entry = jobs_.extract(link);
  if (entry.empty()) return std::nullopt;
  const Job& job = entry.mapped();
  if (job.request) {
    Refuse(*job.request, exit_status
                             ? absl::StrCat("its launcher exited with status ", *exit_status)
                             : "its launcher exited");
  }
  if (job.started) exit_status_ = std::max(exit_status_, exit_status.value_or(1));
  if (job.started && !exit_status) {
    host_.Report(absl::StrCat("the exit status of the spawned job ", job.id,
                              " is unknown, and counts as 1: is SIGCHLD ignored?"));
  }
  slots_.Return(job.placement);
  waiting_.remove_if([this](const Request& next) { return TryToLaunch(next, /*may_wait=*/true); });
  if (!job.started || job.said_goodbye) return std::nullopt;
  return absl::StrCat("the launcher of the spawned job ", job.id, " died");
}

void SpawnedJobs::OnTick() {
  if (suspended_ticks_ > 0) {
    --suspended_ticks_;
    return;
  }
  waiting_.remove_if([this](Request& request) {
    return ++request.ticks > kWaitForSlotsTicks && TryToLaunch(request, /*may_wait=*/false);
  });
  for (auto& [link, job] : jobs_) {
    if (job.request && ++job.request->ticks > spawn_timeout_seconds_ * kTicksPerSecond) {
      Abandon(link, job, absl::StrCat("it did not start within ", spawn_timeout_seconds_, " s"));
    }
    if (job.ticks_until_kill > 0 && --job.ticks_until_kill == 0) host_.KillLauncher(link);
  }
}

bool SpawnedJobs::wants_ticks() const {
  return !waiting_.empty() || std::any_of(jobs_.begin(), jobs_.end(), [](const auto& entry) {
    return entry.second.request || entry.second.ticks_until_kill > 0;
  });
}

void SpawnedJobs::End() {
  ended_ = true;
  waiting_.clear();
  for (auto& [link, job] : jobs_) {
    job.request.reset();
    Abandon(link, job, "");
  }
}

const std::string* SpawnedJobs::JobAt(LinkId link) const {
  const auto found = jobs_.find(link);
  return found == jobs_.end() ? nullptr : &found->second.id;
}

LinkId SpawnedJobs::LinkTo(absl::string_view job) const {
  for (const auto& [link, candidate] : jobs_) {
    if (candidate.id == job) return link;
  }
  return kNoLink;
}

std::vector<std::string> SpawnedJobs::Ids() const {
  std::vector<std::string> ids;
  ids.reserve(jobs_.size());
  for (const auto& [link, job] : jobs_) ids.push_back(job.id);
  return ids;
}

proto::Message SpawnedJobs::ServeName(const proto::Question& question) {
  const uint64_t id = question.id();
  if (question.has_publish()) {
    if (names_.size() == kMaxPublishedNames) {
      return AnswerMessage(id, absl::StrCat("at most ", kMaxPublishedNames, " names are kept"));
    }
    const bool is_new = names_.emplace(question.publish().key(), question.publish().value()).second;
    return AnswerMessage(id, is_new ? "" : "the name is published already");
  }
  const bool is_lookup = question.subject_case() == proto::Question::kLookup;
  const auto found = names_.find(is_lookup ? question.lookup() : question.unpublish());
  if (found == names_.end()) return AnswerMessage(id, "the name is not published");
  proto::Message message = AnswerMessage(id);
  message.mutable_answer()->set_value(found->second);
  if (!is_lookup) names_.erase(found);
  return message;
}

bool SpawnedJobs::TryToLaunch(const Request& request, bool may_wait) {
  if (ended_) return true;
  const proto::Spawn& spawn = request.question.spawn();
  const absl::StatusOr<SlotMap::Placement> placement = slots_.Take(spawn);
  if (!placement.ok()) {
    if (may_wait && SlotMap(slots_at_best_).Take(spawn).ok()) return false;
    Refuse(request, placement.status().message());
  } else if (const absl::Status launched = Launch(request, *placement); !launched.ok()) {
    slots_.Return(*placement);
    Refuse(request, launched.message());
  }
  return true;
}

absl::Status SpawnedJobs::Launch(const Request& request, const SlotMap::Placement& placement) {
  std::vector<std::string> nodes;
  nodes.reserve(placement.size());
  for (const size_t node : placement) nodes.push_back(slots_.name(node));
  ASSIGN_OR_RETURN(const LinkId link, host_.Launch(request.question.spawn(), nodes));

  proto::Message message;
  proto::Job& job = *message.mutable_adopt() = first_;
  job.set_id(absl::StrCat(first_.id(), "-", ++jobs_launched_));
  job.clear_timing();
  job.clear_lone();
  job.clear_torch();
  job.clear_meeting_port();
  job.set_spawner_id(request.question.job());
  *job.mutable_spawn() = request.question.spawn();
  host_.Send(link, Encode(message));
  jobs_[link] = {job.id(), placement, Request{request.from, request.question}};
  return absl::OkStatus();
}

void SpawnedJobs::Refuse(const Request& request, absl::string_view reason) {
  const std::string error = absl::StrCat("spawn failed: ", reason);
  // MPI libraries tell their users only that it failed.
  host_.Report(error);
  host_.Send(request.from, Encode(AnswerMessage(request.question.id(), error)));
}

void SpawnedJobs::Abandon(LinkId link, Job& job, absl::string_view reason) {
  if (job.request) Refuse(*std::exchange(job.request, std::nullopt), reason);
  if (job.ticks_until_kill >= 0) return;
  job.ticks_until_kill = kKillTicks;
  host_.Send(link, Encode(EndMessage()));
}

}  // namespace wireup::pmi
