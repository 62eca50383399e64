#include "drivers/aries/linux/network_ids.h"

#include <algorithm>
#include <cstdio>
#include <mutex>

#include "absl/container/flat_hash_set.h"
#include "common/log.h"
#include "common/status.h"
#include "drivers/aries/linux/cookie.h"
#include "drivers/aries/linux/state.h"

namespace wireup::aries {
namespace {

constexpr uint64_t kMaxIdsPerWrite = 1024;

class NetworkIds final : public CookieSource {
 public:
  NetworkIds(std::string path, NumberRange range, uint32_t next)
      : path_(std::move(path)),
        first_(range.first),
        count_(range.last - range.first + 1),
        turn_(InRange(next) ? next - first_ : 0) {}

  bool SharedByJob() const override { return true; }

  // Whether that is allowed is for the nodes to say: on its way there, job info can be forged.
  std::optional<Cookies> Exemption(const StepRequest& request) const override {
    if (!HasWord(request.network, "open")) return std::nullopt;
    return open_;
  }
  bool IsExemption(const Cookies& cookies) const override { return cookies == open_; }

  absl::StatusOr<Cookies> Lease(const StepRequest& request, uint64_t /*apid*/) override {
    const std::lock_guard lock(mutex_);
    if (live_.size() == count_) {
      return absl::UnavailableError(absl::StrCat("all ", count_, " AriesNetworkIds are in use"));
    }
    while (live_.contains(IdAt(turn_))) ++turn_;
    if (turn_ >= saved_turn_) RETURN_IF_ERROR(SaveTurn());
    const uint32_t id = IdAt(turn_++);
    Cookies cookies =
        CookiesFor({.network_id = id, .heterogeneous_nodes = request.heterogeneous_nodes});
    RETURN_IF_ERROR(WithContext(CheckCookies(cookies), "the job's list of nodes is too long"));
    live_.insert(id);
    return cookies;
  }

  void Adopt(absl::Span<const uint32_t> ids) override {
    const std::lock_guard lock(mutex_);
    for (const uint32_t id : ids) {
      if (InRange(id)) live_.insert(id);
    }
  }

  // These leases do not lapse.
  absl::Status Extend(absl::Span<const uint32_t> /*ids*/) override { return absl::OkStatus(); }

  absl::Status Release(absl::Span<const uint32_t> ids) override {
    const std::lock_guard lock(mutex_);
    for (const uint32_t id : ids) live_.erase(id);
    return absl::OkStatus();
  }

 private:
  bool InRange(uint32_t id) const { return id >= first_ && id - first_ < count_; }
  uint32_t IdAt(uint64_t turn) const { return first_ + turn % count_; }

  absl::Status SaveTurn() {
    const uint64_t ahead = turn_ + std::clamp<uint64_t>(count_ / 16, 1, kMaxIdsPerWrite);
    proto::IdCursor cursor;
    cursor.set_next_id(IdAt(ahead));
    RETURN_IF_ERROR(SaveState(path_, kIdCursorFormat, cursor));
    saved_turn_ = ahead;
    return absl::OkStatus();
  }

  const Cookies open_ = CookiesFor({});
  const std::string path_;
  const uint64_t first_;
  const uint64_t count_;

  std::mutex mutex_;
  uint64_t turn_;
  uint64_t saved_turn_ = 0;
  absl::flat_hash_set<uint32_t> live_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<CookieSource>> OpenNetworkIds(const std::string& state_directory,
                                                             const Options& options, bool recover) {
  const std::string path = absl::StrCat(state_directory, "/", kIdFileName);
  proto::IdCursor cursor;
  const absl::Status status = LoadState(path, kIdCursorFormat, cursor);
  if (!status.ok() && !absl::IsNotFound(status)) {
    if (recover) {
      return absl::Status(status.code(),
                          absl::StrCat(status.message(), "; move the file away to go on"));
    }
    const std::string aside = path + ".damaged";
    if (std::rename(path.c_str(), aside.c_str()) != 0) return ErrnoError("cannot rename ", path);
    LogError(status.message(), "; it is kept as ", aside);
  }
  return std::make_unique<NetworkIds>(path, options.network_ids, cursor.next_id());
}

}  // namespace wireup::aries
