#include "drivers/aries/leases.h"

#include <algorithm>
#include <exception>

#include "common/log.h"
#include "common/status.h"
#include "drivers/aries/identifiers.h"
#include "drivers/aries/renewal.h"

namespace wireup::aries {
namespace {

std::chrono::steady_clock::time_point After(absl::Duration delay) {
  return std::chrono::steady_clock::now() + absl::ToChronoNanoseconds(delay);
}

}  // namespace

Leases::Leases(std::unique_ptr<CookieSource> source, RenewalTiming timing)
    : source_(std::move(source)),
      timing_(timing),
      due_(After(timing.period)),
      thread_([this] { Run(); }) {}

Leases::~Leases() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

absl::StatusOr<JobInfo> Leases::Acquire(const StepRequest& request) {
  JobInfo info = {.apid = Apid(request.leader_job_id, request.step_id)};
  if (std::optional<Cookies> exemption = source_->Exemption(request)) {
    info.cookies = *std::move(exemption);
    return info;
  }
  if (source_->SharedByJob() || !request.heterogeneous_nodes.empty()) {
    const std::lock_guard lock(mutex_);
    if (const auto found = shared_.find(SharingKey(info.apid)); found != shared_.end()) {
      info.cookies = found->second;
      Hold(info);
      return info;
    }
  }
  ASSIGN_OR_RETURN(info.cookies, source_->Lease(request, info.apid));
  const std::lock_guard lock(mutex_);
  Hold(info);
  for (const uint32_t id : info.cookies.ids) tracked_[id].lost = false;
  return info;
}

void Leases::Track(const JobInfo& info) {
  if (info.cookies.ids.empty() || source_->IsExemption(info.cookies)) return;
  source_->Adopt(info.cookies.ids);
  const std::lock_guard lock(mutex_);
  Hold(info);
  WakeSoon();
}

absl::Status Leases::Release(const JobInfo& info) {
  if (source_->IsExemption(info.cookies)) return absl::OkStatus();
  std::vector<uint32_t> unheld;
  {
    const std::lock_guard lock(mutex_);
    for (const uint32_t id : info.cookies.ids) {
      const auto found = tracked_.find(id);
      if (found == tracked_.end() || --found->second.holders != 0) continue;
      if (!found->second.lost) unheld.push_back(id);
      tracked_.erase(found);
    }
    const auto shared = shared_.find(SharingKey(info.apid));
    if (shared != shared_.end() && !tracked_.contains(shared->second.ids.front())) {
      shared_.erase(shared);
    }
  }
  if (unheld.empty()) return absl::OkStatus();
  const absl::Status status = source_->Release(unheld);
  if (!status.ok()) {
    const std::lock_guard lock(mutex_);
    for (const uint32_t id : unheld) unreleased_[id] = After(kLeaseDuration);
    WakeSoon();
  }
  return WithContext(status, "cookies are not released yet");
}

size_t Leases::tracked_ids() const {
  const std::lock_guard lock(mutex_);
  return tracked_.size();
}

uint64_t Leases::SharingKey(uint64_t apid) const {
  return source_->SharedByJob() ? JobOf(apid) : apid;
}

void Leases::Hold(const JobInfo& info) {
  for (const uint32_t id : info.cookies.ids) {
    ++tracked_[id].holders;
    unreleased_.erase(id);
  }
  if (!info.cookies.ids.empty()) shared_.insert_or_assign(SharingKey(info.apid), info.cookies);
}

void Leases::WakeSoon() {
  if (const TimePoint soon = After(timing_.soon); soon < due_) {
    due_ = soon;
    changed_.notify_one();
  }
}

void Leases::Run() {
  absl::Duration back_off = timing_.soon;
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    if (const TimePoint due = due_; std::chrono::steady_clock::now() < due) {
      changed_.wait_until(lock, due);
      continue;
    }
    due_ = After(timing_.period);
    lock.unlock();
    bool done = false;
    try {
      const bool renewed = Renew();
      done = RetryReleases() && renewed;
    } catch (const std::exception& exception) {
      LogError("cannot renew cookies: ", exception.what());
    }
    lock.lock();
    if (!done) due_ = std::min(due_, After(back_off));
    back_off = done ? timing_.soon : std::min(2 * back_off, timing_.period);
  }
}

bool Leases::Renew() {
  std::vector<uint32_t> ids;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [id, tracked] : tracked_) {
      if (!tracked.lost) ids.push_back(id);
    }
  }
  const Renewal renewal = RenewAll(*source_, std::move(ids));
  if (!renewal.status.ok()) LogError("cannot renew cookies: ", renewal.status.message());
  const std::lock_guard lock(mutex_);
  for (const uint32_t id : renewal.lost) {
    // Its step may simply have ended in the meantime.
    if (const auto found = tracked_.find(id); found != tracked_.end()) {
      found->second.lost = true;
      LogError("the lease of cookie ", id, " is lost, and is renewed no more");
    }
  }
  return renewal.status.ok();
}

bool Leases::RetryReleases() {
  std::unique_lock lock(mutex_);
  const auto waiting = unreleased_;
  for (const auto& [id, lapse] : waiting) {
    if (stopping_ || !unreleased_.contains(id)) continue;
    lock.unlock();
    const bool gone = lapse < std::chrono::steady_clock::now() || source_->Release({id}).ok();
    lock.lock();
    if (gone) unreleased_.erase(id);
  }
  return unreleased_.empty();
}

}  // namespace wireup::aries
