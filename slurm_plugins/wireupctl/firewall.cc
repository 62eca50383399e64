#include "slurm_plugins/wireupctl/firewall.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace wireup::wireupctl {
namespace {

using Json = nlohmann::json;

// What may become of a packet in a chain: any of these bits.
using Fates = unsigned;
constexpr Fates kAccepted = 1;
constexpr Fates kRefused = 2;
constexpr Fates kReturned = 4;
constexpr Fates kGoesOn = 8;  // To the next rule.

// Null if `object` has no such member, or is no object.
const Json& At(const Json& object, const char* name) {
  static const Json* const kNull = new Json;
  const auto found = object.find(name);
  return found == object.end() ? *kNull : *found;
}

std::string Text(const Json& value) { return value.is_string() ? value.get<std::string>() : ""; }

std::string TableOf(const Json& item) {
  return absl::StrCat(Text(At(item, "family")), " ", Text(At(item, "table")), " ");
}

// Whether `value` is, or is in, a rule's right side. nullopt for a named set.
std::optional<bool> IsIn(const Json& value, const Json& right) {
  if (Text(right).starts_with('@')) return std::nullopt;
  const auto has = [&](const Json& item) {
    const Json& range = At(item, "range");
    return range.is_array() && range.size() == 2 ? range[0] <= value && value <= range[1]
                                                 : item == value;
  };
  const Json& items = right.is_array() ? right : At(right, "set");
  return items.is_array() ? std::ranges::any_of(items, has) : has(right);
}

// Follows one new packet from another host through the rules.
class Trial {
 public:
  Trial(const Json& items, std::string protocol, uint64_t port)
      : protocol_(std::move(protocol)), port_(port) {
    for (const Json& item : items) {
      const Json& rule = At(item, "rule");
      rules_[TableOf(rule) + Text(At(rule, "chain"))].push_back(&At(rule, "expr"));
    }
  }

  Fates InChain(const std::string& table, const std::string& chain) {
    // The kernel allows no loop, and this ends one.
    const auto [known, is_new] = fates_.emplace(table + chain, kReturned);
    if (!is_new || depth_ > kMaxDepth) return known->second;
    ++depth_;
    Fates fates = kGoesOn;
    for (const Json* rule : rules_[table + chain]) {
      if ((fates & kGoesOn) != 0) fates = (fates & ~kGoesOn) | InRule(table, *rule);
    }
    --depth_;
    return known->second = (fates & kGoesOn) != 0 ? (fates & ~kGoesOn) | kReturned : fates;
  }

 private:
  static constexpr int kMaxDepth = 16;

  // What a rule's left side is for our packet. Null if that is unknown.
  Json ValueOf(const Json& left) const {
    const Json& payload = At(left, "payload");
    const std::string field = Text(At(payload, "field"));
    if (field == "dport") return port_;
    if (field == "protocol" || field == "nexthdr" || At(At(left, "meta"), "key") == "l4proto")
      return protocol_;
    return At(At(left, "ct"), "key") == "state" ? Json("new") : Json();
  }

  // nullopt if it depends.
  std::optional<bool> Matches(const Json& match) const {
    const Json& left = At(match, "left");
    const std::string header = Text(At(At(left, "payload"), "protocol"));
    if (!header.empty() && header != protocol_ && header != "th" && !header.starts_with("ip"))
      return false;
    const std::string op = Text(At(match, "op"));
    const Json& right = At(match, "right");
    const Json value = ValueOf(left);
    std::optional<bool> is_in;
    if (!value.is_null()) is_in = IsIn(value, right);
    if (right == "lo" || right == "dnat") is_in = false;
    if (!is_in || (op != "==" && op != "in" && op != "!=")) return std::nullopt;
    return *is_in != (op == "!=");
  }

  Fates OfVerdict(const std::string& table, const Json& statement) {
    if (statement.contains("accept")) return kAccepted;
    if (statement.contains("return")) return kReturned;
    if (statement.contains("drop") || statement.contains("reject") ||
        At(At(statement, "xt"), "name") == "REJECT") {
      return kRefused;
    }
    if (statement.contains("goto"))
      return InChain(table, Text(At(At(statement, "goto"), "target")));
    if (!statement.contains("jump")) return kGoesOn;
    const Fates fates = InChain(table, Text(At(At(statement, "jump"), "target")));
    return (fates & kReturned) != 0 ? (fates & ~kReturned) | kGoesOn : fates;
  }

  Fates OfMap(const std::string& table, const Json& map) {
    const Json value = ValueOf(At(map, "key"));
    const Json& entries = At(At(map, "data"), "set");
    if (!entries.is_array()) return kAccepted | kGoesOn;
    Fates fates = kGoesOn;
    for (const Json& entry : entries) {
      if (!entry.is_array() || entry.size() != 2 || entry[0] == "lo") continue;
      if (value.is_null()) fates |= OfVerdict(table, entry[1]);
      if (!value.is_null() && IsIn(value, entry[0]) == true) return OfVerdict(table, entry[1]);
    }
    return fates;
  }

  Fates InRule(const std::string& table, const Json& statements) {
    Fates if_it_fails = 0;
    for (const Json& statement : statements) {
      const bool is_match = statement.contains("match");
      const std::optional<bool> matches = is_match ? Matches(At(statement, "match")) : true;
      if (matches == false) return kGoesOn;
      // An extension of iptables may be any match.
      if (!matches || (statement.contains("xt") && At(At(statement, "xt"), "type") != "target"))
        if_it_fails = kGoesOn;
      const Fates fates = statement.contains("vmap") ? OfMap(table, At(statement, "vmap"))
                                                     : OfVerdict(table, statement);
      if (fates != kGoesOn) return fates | if_it_fails;
    }
    return kGoesOn;
  }

  std::string protocol_;
  uint64_t port_;
  std::map<std::string, std::vector<const Json*>> rules_;  // By table and chain.
  std::map<std::string, Fates> fates_;
  int depth_ = 0;
};

}  // namespace

FirewallVerdict JudgeFirewall(absl::string_view ruleset, const char* protocol, NumberRange ports) {
  const Json parsed =
      Json::parse(ruleset.begin(), ruleset.end(), nullptr, /*allow_exceptions=*/false);
  const Json& items = At(parsed, "nftables");
  FirewallVerdict verdict;
  for (const uint64_t port : {ports.first, ports.last}) {
    Trial trial(items, protocol, port);
    for (const Json& item : items) {
      const Json& chain = At(item, "chain");
      const std::string table = TableOf(chain);
      if (At(chain, "hook") != "input" || absl::StrContains(table, " wireup")) continue;
      const std::string name = Text(At(chain, "name"));
      Fates fates = trial.InChain(table, name);
      if ((fates & kReturned) != 0) fates |= At(chain, "policy") == "drop" ? kRefused : kAccepted;
      const auto kind = (fates & kRefused) == 0    ? FirewallVerdict::kAdmits
                        : (fates & kAccepted) != 0 ? FirewallVerdict::kDepends
                                                   : FirewallVerdict::kBlocks;
      if (kind > verdict.kind) verdict = {kind, table + name};
    }
  }
  return verdict;
}

}  // namespace wireup::wireupctl
