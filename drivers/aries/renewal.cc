#include "drivers/aries/renewal.h"

#include <algorithm>
#include <optional>
#include <random>

namespace wireup::aries {
namespace {

// With no success in this many calls, the source is taken to be down.
constexpr int kMaxFruitlessCalls = 64;

}  // namespace

Renewal RenewAll(CookieSource& source, std::vector<uint32_t> ids) {
  Renewal result;
  if (ids.empty()) return result;
  // So that a run of bad ids cannot use up the calls of every round.
  std::ranges::shuffle(ids, std::minstd_rand(std::random_device()()));

  std::optional<uint32_t> good;
  std::vector<uint32_t> suspects;
  std::vector<absl::Span<const uint32_t>> batches = {ids};
  absl::Status failure;
  for (int calls = 0; !batches.empty() && (good || calls < kMaxFruitlessCalls); ++calls) {
    const absl::Span<const uint32_t> batch = batches.back();
    batches.pop_back();
    const absl::Status status = source.Extend(batch);
    failure.Update(status);
    if (status.ok()) {
      good = batch.front();
    } else if (batch.size() == 1) {
      suspects.push_back(batch.front());
    } else {
      batches.push_back(batch.subspan(batch.size() / 2));
      batches.push_back(batch.first(batch.size() / 2));
    }
  }
  if (!good) return {.status = failure};

  // An id is lost only if it fails again between two calls that succeed.
  for (const uint32_t id : suspects) {
    result.status = source.Extend({*good});
    if (result.status.ok() && source.Extend({id}).ok()) continue;
    if (result.status.ok()) result.status = source.Extend({*good});
    if (!result.status.ok()) break;
    result.lost.push_back(id);
  }
  return result;
}

}  // namespace wireup::aries
