#include "drivers/federation/adapter_config.h"

#include <net/if.h>

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "common/hostlist.h"
#include "common/net/address.h"
#include "common/ranges.h"
#include "common/status.h"

namespace wireup::federation {
namespace {

constexpr absl::string_view kKeys[] = {"NodeName", "AdapterName", "Windows",   "WindowIds",
                                       "Lid",      "NetworkId",   "Interface", "Address"};

KeyValueOptions Syntax() { return {.record_keys = {std::begin(kKeys), std::end(kKeys)}}; }

absl::StatusOr<std::vector<std::string>> Expand(const KeyValue& pair, absl::string_view list,
                                                size_t limit) {
  absl::StatusOr<std::vector<std::string>> words = ExpandHostlist(list, limit);
  if (!words.ok()) return pair.Error(words.status().message());
  if (words->empty()) return pair.Error("the list is empty");
  return words;
}

absl::StatusOr<std::vector<std::string>> AdapterNames(const KeyValue& pair) {
  ASSIGN_OR_RETURN(auto names, Expand(pair, absl::AsciiStrToLower(pair.value), kMaxAdapters));
  for (const std::string& name : names) {
    if (name.size() > kMaxAdapterNameBytes ||
        !std::all_of(name.begin(), name.end(), absl::ascii_isalnum)) {
      return pair.Error("an adapter's name is one to four letters and digits");
    }
  }
  if (names.size() > 1 && names[0] == names[1]) return pair.Error("an adapter is named twice");
  return names;
}

// "1-3,7", with or without brackets around it.
absl::StatusOr<std::vector<uint16_t>> Numbers(const KeyValue& pair, size_t limit) {
  const std::string list =
      absl::StrContains(pair.value, '[') ? pair.value : absl::StrCat("[", pair.value, "]");
  ASSIGN_OR_RETURN(const std::vector<std::string> words, Expand(pair, list, limit));
  std::vector<uint16_t> numbers;
  for (const std::string& word : words) {
    uint32_t number = 0;
    if (!absl::SimpleAtoi(word, &number) || number > UINT16_MAX) {
      return pair.Error("expected numbers from 0 to 65535");
    }
    numbers.push_back(number);
  }
  return numbers;
}

absl::StatusOr<std::vector<std::string>> Interfaces(const KeyValue& pair, size_t limit) {
  ASSIGN_OR_RETURN(auto names, Expand(pair, pair.value, limit));
  for (const std::string& name : names) {
    if (name.size() >= IFNAMSIZ) return pair.Error("an interface's name has at most 15 bytes");
  }
  return names;
}

absl::StatusOr<std::vector<std::string>> Addresses(const KeyValue& pair, size_t limit) {
  ASSIGN_OR_RETURN(auto addresses, Expand(pair, pair.value, limit));
  for (std::string& text : addresses) {
    const absl::StatusOr<net::IpAddress> address = net::IpAddress::Parse(text);
    if (!address.ok()) return pair.Error(address.status().message());
    text = address->text();
  }
  return addresses;
}

absl::StatusOr<std::vector<uint16_t>> WindowIds(const KeyValueLine& line) {
  const KeyValue* count = FindKey(line, "Windows");
  const KeyValue* list = FindKey(line, "WindowIds");
  if ((count == nullptr) == (list == nullptr)) {
    return line.front().Error("give either Windows or WindowIds");
  }
  if (list != nullptr) return Numbers(*list, kMaxWindows);
  ASSIGN_OR_RETURN(const uint64_t size, count->AsUnsigned(1, kMaxWindows));
  std::vector<uint16_t> ids(size);
  std::iota(ids.begin(), ids.end(), 0);
  return ids;
}

// Sets `member` of the line's adapters, which are listed node by node, from the values of `key`.
// If the values may repeat, one for all or one for each of a node's adapters will do.
template <typename T>
absl::Status Distribute(const KeyValueLine& line, absl::string_view key,
                        absl::StatusOr<std::vector<T>> (*parse)(const KeyValue&, size_t),
                        size_t repeat_after, T Adapter::* member, std::vector<Adapter>& adapters) {
  const KeyValue* pair = FindKey(line, key);
  if (pair == nullptr) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<T> values, parse(*pair, kMaxNodes * kMaxAdapters));
  if (values.size() != adapters.size() && values.size() != repeat_after &&
      !(repeat_after > 0 && values.size() == 1)) {
    return pair->Error(absl::StrCat("expected ", adapters.size(),
                                    " values, one for each adapter of each node, not ",
                                    values.size()));
  }
  for (size_t i = 0; i < adapters.size(); ++i) adapters[i].*member = values[i % values.size()];
  return absl::OkStatus();
}

class NodeCollector {
 public:
  absl::Status AddLine(const KeyValueLine& line, const KeyValue& node_list) {
    ASSIGN_OR_RETURN(const auto nodes, Expand(node_list, node_list.value, kMaxNodes));
    ASSIGN_OR_RETURN(const auto names, AdapterNames(*FindKey(line, "AdapterName")));
    ASSIGN_OR_RETURN(auto ids, WindowIds(line));
    const Adapter blank = {.windows = WindowList(std::move(ids))};
    std::vector<Adapter> adapters(nodes.size() * names.size(), blank);
    const size_t each = names.size();
    RETURN_IF_ERROR(Distribute(line, "Lid", Numbers, 0, &Adapter::lid, adapters));
    RETURN_IF_ERROR(Distribute(line, "Address", Addresses, 0, &Adapter::address, adapters));
    RETURN_IF_ERROR(Distribute(line, "NetworkId", Numbers, each, &Adapter::network_id, adapters));
    RETURN_IF_ERROR(Distribute(line, "Interface", Interfaces, each, &Adapter::interface, adapters));
    const bool has_lid = FindKey(line, "Lid") != nullptr;
    for (size_t i = 0; i < adapters.size(); ++i) {
      adapters[i].name = names[i % each];
      const absl::Status added = Add(nodes[i / each], std::move(adapters[i]), has_lid);
      if (!added.ok()) return node_list.Error(added.message());
    }
    return absl::OkStatus();
  }

  std::vector<Node> Finish() && {
    // There are no more nodes than lids, so one is always left.
    absl::flat_hash_map<std::string, uint16_t> last_lid;
    for (const auto& [node, position] : without_lid_) {
      Adapter& adapter = nodes_[node].adapters[position];
      do {
        adapter.lid = ++last_lid[adapter.name];
      } while (!ReserveLid(adapter));
    }
    return std::move(nodes_);
  }

 private:
  absl::Status Add(const std::string& node_name, Adapter adapter, bool has_lid) {
    const auto [found, is_new] = index_.try_emplace(node_name, nodes_.size());
    if (is_new) nodes_.push_back({.name = node_name});
    if (nodes_.size() > kMaxNodes) {
      return absl::OutOfRangeError(absl::StrCat("more than ", kMaxNodes, " nodes"));
    }
    std::vector<Adapter>& adapters = nodes_[found->second].adapters;
    if (!adapters.empty() && adapters[0].name == adapter.name) {
      return absl::AlreadyExistsError(absl::StrCat(node_name, " already has ", adapter.name));
    }
    if (adapters.size() == kMaxAdapters) {
      return absl::OutOfRangeError(absl::StrCat(node_name, " already has two adapters"));
    }
    if (has_lid && !ReserveLid(adapter)) {
      return absl::AlreadyExistsError(
          absl::StrCat("another node's ", adapter.name, " already has lid ", adapter.lid));
    }
    if (!adapter.address.empty() &&
        addresses_.try_emplace(adapter.address, found->second).first->second != found->second) {
      return absl::AlreadyExistsError(
          absl::StrCat("another node already has address ", adapter.address));
    }
    if (!has_lid) without_lid_.emplace_back(found->second, adapters.size());
    adapters.push_back(std::move(adapter));
    return absl::OkStatus();
  }

  bool ReserveLid(const Adapter& adapter) {
    return lids_.emplace(adapter.name, adapter.network_id, adapter.lid).second;
  }

  std::vector<Node> nodes_;
  absl::flat_hash_map<std::string, size_t> index_;      // Of a node, by its name.
  absl::flat_hash_map<std::string, size_t> addresses_;  // The same, by each of its addresses.
  absl::flat_hash_set<std::tuple<std::string, uint16_t, uint16_t>> lids_;
  std::vector<std::pair<size_t, size_t>> without_lid_;
};

absl::Status CheckKeys(const KeyValueLine& line) {
  const bool names_nodes = FindKey(line, "NodeName") != nullptr;
  for (const KeyValue& pair : line) {
    if (std::ranges::none_of(kKeys, [&](absl::string_view key) { return pair.Is(key); })) {
      return pair.Error(absl::StrCat("unknown key; the keys are ", absl::StrJoin(kKeys, ", ")));
    }
    if (FindKey(line, pair.key) != &pair) return pair.Error("this key is on the line twice");
    if (!names_nodes && !pair.Is("AdapterName")) return pair.Error("the line needs a NodeName");
  }
  const KeyValue* names = FindKey(line, "AdapterName");
  return names == nullptr ? line.front().Error("the line needs an AdapterName")
                          : AdapterNames(*names).status();
}

}  // namespace

absl::StatusOr<AdapterConfig> AdapterConfig::Read(const std::string& configuration_directory,
                                                  OnProblem on_problem) {
  const std::string path = absl::StrCat(configuration_directory, "/", kAdapterConfigFileName);
  AdapterConfig config;
  KeyValueOptions options = Syntax();
  options.on_bad_line = config.on_problem_ = std::move(on_problem);
  absl::StatusOr<std::vector<KeyValueLine>> lines = ReadSiteFile(path, options);
  if (absl::IsNotFound(lines.status())) {
    lines = absl::NotFoundError(absl::StrCat(
        path, " is missing; it needs a line such as: NodeName=n[1-2] AdapterName=sni0 Windows=64"));
  }
  RETURN_IF_ERROR(config.AddLines(std::move(lines), path));
  return config;
}

absl::StatusOr<AdapterConfig> AdapterConfig::Parse(absl::string_view text) {
  KeyValueOptions options = Syntax();
  options.read_file = [](const std::string& path) { return absl::NotFoundError(path); };
  AdapterConfig config;
  RETURN_IF_ERROR(config.AddLines(ParseKeyValueText(text, kAdapterConfigFileName, options),
                                  kAdapterConfigFileName));
  return config;
}

absl::Status AdapterConfig::AddLines(absl::StatusOr<std::vector<KeyValueLine>> lines,
                                     absl::string_view path) {
  if (!lines.ok()) return Report(lines.status());
  if (lines->empty()) {
    return Report(absl::InvalidArgumentError(absl::StrCat(path, ": no line has an AdapterName")));
  }
  for (KeyValueLine& line : *lines) {
    const absl::Status status = CheckKeys(line);
    if (status.ok()) lines_.push_back(std::move(line));
    RETURN_IF_ERROR(Report(status));
  }
  return absl::OkStatus();
}

absl::Status AdapterConfig::Report(const absl::Status& status) const {
  if (status.ok() || !on_problem_) return status;
  on_problem_(status);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Node>> AdapterConfig::Nodes() const {
  NodeCollector collector;
  for (const KeyValueLine& line : lines_) {
    if (const KeyValue* nodes = FindKey(line, "NodeName")) {
      RETURN_IF_ERROR(Report(collector.AddLine(line, *nodes)));
    }
  }
  return std::move(collector).Finish();
}

absl::StatusOr<std::vector<std::string>> AdapterConfig::LocalAdapters() const {
  for (auto line = lines_.rbegin(); line != lines_.rend(); ++line) {
    if (FindKey(*line, "NodeName") == nullptr) return AdapterNames(line->front());
  }
  return std::vector<std::string>();
}

absl::StatusOr<std::vector<Adapter>> AdapterConfig::AdaptersOf(absl::string_view node) const {
  ASSIGN_OR_RETURN(std::vector<Node> nodes, Nodes());
  for (Node& declared : nodes) {
    if (declared.name == node) return std::move(declared.adapters);
  }
  ASSIGN_OR_RETURN(const std::vector<std::string> names, LocalAdapters());
  std::vector<Adapter> adapters;
  adapters.reserve(names.size());
  for (const std::string& name : names) adapters.push_back({.name = name});
  return adapters;
}

const Adapter* FindAdapter(const std::vector<Adapter>& adapters, absl::string_view name) {
  for (const Adapter& adapter : adapters) {
    if (adapter.name == name) return &adapter;
  }
  return nullptr;
}

bool HasWindow(const Adapter& adapter, uint16_t id) {
  return std::binary_search(adapter.windows->begin(), adapter.windows->end(), id);
}

Adapter AdapterFromInfo(const AdapterInfo& info) {
  std::vector<uint16_t> ids;
  ids.reserve(info.windows.size());
  for (const WindowInfo& window : info.windows) ids.push_back(window.id);
  return {.name = absl::AsciiStrToLower(info.name),
          .lid = info.lid,
          .network_id = info.network_id,
          .windows = WindowList(std::move(ids))};
}

std::shared_ptr<const std::vector<uint16_t>> WindowList(std::vector<uint16_t> ids) {
  std::sort(ids.begin(), ids.end());
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  return std::make_shared<const std::vector<uint16_t>>(std::move(ids));
}

std::string AdapterConfigLine(absl::string_view node, const Adapter& adapter) {
  std::string line = absl::StrCat("NodeName=", node, " AdapterName=", adapter.name);
  const std::vector<uint16_t>& windows = *adapter.windows;
  if (!windows.empty() && size_t{windows.back()} + 1 == windows.size()) {
    absl::StrAppend(&line, " Windows=", windows.size());
  } else {
    absl::StrAppend(&line, " WindowIds=", FormatRanges(windows));
  }
  if (adapter.address.empty()) absl::StrAppend(&line, " Lid=", adapter.lid);
  if (adapter.network_id != 0) absl::StrAppend(&line, " NetworkId=", adapter.network_id);
  if (!adapter.interface.empty()) absl::StrAppend(&line, " Interface=", adapter.interface);
  if (!adapter.address.empty()) absl::StrAppend(&line, " Address=", adapter.address);
  return line;
}

}  // namespace wireup::federation
