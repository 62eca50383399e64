#include "drivers/aries/linux/network_ids.h"

#include <algorithm>
#include <cstdio>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/hostlist.h"
#include "common/log.h"
#include "common/status.h"
#include "drivers/aries/options.h"
#include "drivers/aries/state.pb.h"
#include "drivers/openings.h"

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

  std::optional<Cookies> Exemption(const StepRequest& request) const override {
    if (!HasWord(request.network, "open")) return std::nullopt;
    return open_;
  }
  bool IsExemption(const Cookies& cookies) const override { return cookies == open_; }

  absl::StatusOr<Cookies> Lease(const StepRequest& request, uint64_t /*apid*/) override {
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
    for (const uint32_t id : ids) {
      if (InRange(id)) live_.insert(id);
    }
  }

  absl::Status Release(absl::Span<const uint32_t> ids) override {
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

  uint64_t turn_;
  uint64_t saved_turn_ = 0;
  absl::flat_hash_set<uint32_t> live_;
};

constexpr absl::string_view kPrefix = "wireup1.";
constexpr absl::string_view kOpen = "open";
constexpr size_t kMaxNodes = 65536;
constexpr uint64_t kMaxPublishedPorts = 64;

absl::StatusOr<std::vector<NumberRange>> ParsePorts(absl::string_view list) {
  const auto ports = ParseRanges(list, kFirstUserPort, UINT16_MAX);
  uint64_t count = 0;
  for (const NumberRange& range : ports.value_or(std::vector<NumberRange>())) {
    count += range.last - range.first + 1;
  }
  if (count != 0 && count <= kMaxPublishedPorts) return *ports;
  return absl::InvalidArgumentError(absl::StrCat("--network=publish takes 1 to ",
                                                 kMaxPublishedPorts,
                                                 " ports from 1024 to 65535, as in publish=8888"));
}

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

absl::StatusOr<std::vector<NumberRange>> PublishedPorts(absl::string_view network) {
  ASSIGN_OR_RETURN(const Openings openings, ParseOpenings(network));
  return openings.ports.empty() ? openings.ports : ParsePorts(FormatRanges(openings.ports));
}

Cookies CookiesFor(const NetworkChoice& choice) {
  if (choice.network_id == 0) return {.values = {absl::StrCat(kPrefix, kOpen)}, .ids = {0}};
  std::string value = absl::StrCat(kPrefix, choice.network_id);
  if (!choice.heterogeneous_nodes.empty()) {
    absl::StrAppend(&value, ".", RangedHostlist(choice.heterogeneous_nodes));
  }
  if (!choice.published_ports.empty()) {
    absl::StrAppend(&value, ";publish=", FormatRanges(choice.published_ports));
  }
  for (const auto& [node, address] : choice.addresses)
    absl::StrAppend(&value, ";", node, "=", address);
  return {.values = {absl::StrReplaceAll(value, {{",", "+"}})}, .ids = {choice.network_id}};
}

absl::StatusOr<NetworkChoice> ReadNetworkChoice(const Cookies& cookies) {
  absl::string_view value = cookies.values.size() == 1 ? cookies.values[0] : absl::string_view();
  if (!absl::ConsumePrefix(&value, kPrefix)) {
    return absl::FailedPreconditionError(
        "slurmctld gave the step no network that this node can use: it must run the same plugin "
        "and backend (see `wireupctl doctor` there)");
  }
  NetworkChoice choice;
  if (value == kOpen) return choice;
  const std::vector<std::string> fields =
      absl::StrSplit(absl::StrReplaceAll(value, {{"+", ","}}), ';');
  for (size_t i = 1; i < fields.size(); ++i) {
    const std::pair<std::string, std::string> pair = absl::StrSplit(fields[i], '=');
    if (pair.first == "publish") {
      ASSIGN_OR_RETURN(choice.published_ports, ParsePorts(pair.second));
    } else {
      choice.addresses.insert(pair);
    }
  }
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(fields[0], absl::MaxSplits('.', 1));
  if (!absl::SimpleAtoi(parts.first, &choice.network_id) || choice.network_id == 0 ||
      choice.network_id > kMaxNetworkId) {
    return absl::InvalidArgumentError("the step's cookie holds a bad network id");
  }
  ASSIGN_OR_RETURN(choice.heterogeneous_nodes, ExpandHostlist(parts.second, kMaxNodes));
  return choice;
}

}  // namespace wireup::aries
