#include "drivers/guard/refusal_log.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "common/log.h"
#include "common/state_file.h"

namespace wireup::guard {
namespace {

constexpr StateFormat kFormat = {.kind = "guard.refusals", .version = 1};

// With this, one user's refusals fit a datagram.
constexpr size_t kMaxReasonBytes = 200;

auto Likeness(const proto::Refusal& refusal) {
  return std::tuple<uint32_t, uint32_t, uint32_t, uint32_t, const std::string&, const std::string&>(
      refusal.job_id(), refusal.protocol(), refusal.port(), refusal.caller().uid(),
      refusal.caller_address(), refusal.reason());
}

}  // namespace

RefusalLog::RefusalLog(std::string path) : path_(std::move(path)) {
  proto::Refusals saved;
  const absl::Status status = LoadState(path_, kFormat, saved);
  if (!status.ok() && !absl::IsNotFound(status)) LogError(status.message());
  for (const proto::Refusal& each : saved.refusals()) by_owner_[each.owner()].push_back(each);
  count_by_job_.insert(saved.count_by_job().begin(), saved.count_by_job().end());
}

void RefusalLog::Add(proto::Refusal refusal) {
  changed_ = true;
  count_by_job_[refusal.job_id()] += refusal.count();
  refusal.set_reason(refusal.reason().substr(0, kMaxReasonBytes));
  refusal.mutable_caller()->clear_job_ids();
  std::list<proto::Refusal>& refusals = by_owner_[refusal.owner()];
  std::erase_if(refusals, [&](const proto::Refusal& earlier) {
    if (Likeness(earlier) != Likeness(refusal)) return false;
    refusal.set_count(refusal.count() + earlier.count());
    return true;
  });
  refusals.push_back(std::move(refusal));
  if (refusals.size() > kMaxForUser) refusals.pop_front();
}

proto::Refusals RefusalLog::Find(const proto::Message::RefusalsQuery& query) const {
  proto::Refusals found;
  const auto refusals = by_owner_.find(query.owner());
  if (refusals == by_owner_.end()) return found;
  for (const proto::Refusal& each : refusals->second) {
    if (each.job_id() == 0 || std::ranges::count(query.job_ids(), each.job_id()) != 0) {
      *found.add_refusals() = each;
    }
  }
  return found;
}

uint64_t RefusalLog::CountOf(uint32_t job_id) const {
  const auto found = count_by_job_.find(job_id);
  return found == count_by_job_.end() ? 0 : found->second;
}

absl::Status RefusalLog::Save(int64_t now) {
  for (auto& [owner, refusals] : by_owner_) {
    for (; !refusals.empty() && refusals.front().time() < now - kKeepSeconds; changed_ = true) {
      refusals.pop_front();
    }
  }
  if (!std::exchange(changed_, false)) return absl::OkStatus();
  proto::Refusals all;
  for (const auto& [owner, refusals] : by_owner_) {
    for (const proto::Refusal& each : refusals) {
      *all.add_refusals() = each;
      (*all.mutable_count_by_job())[each.job_id()] = CountOf(each.job_id());
    }
  }
  count_by_job_ = {all.count_by_job().begin(), all.count_by_job().end()};
  return SaveState(path_, kFormat, all);
}

}  // namespace wireup::guard
