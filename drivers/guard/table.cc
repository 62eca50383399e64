#include "drivers/guard/table.h"

#include <endian.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nf_tables_compat.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/xt_NFQUEUE.h>

#include <algorithm>
#include <cstring>
#include <iterator>

#include "absl/types/span.h"
#include "common/log.h"
#include "common/status.h"
#include "drivers/guard/rules.h"
#include "drivers/net/nftables.h"

namespace wireup::guard {
namespace {

// More would not fit the socket's buffer.
constexpr size_t kMaxElementsAtOnce = 128;

template <typename Number>
std::string BytesOf(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

// Each part of a key fills whole words.
std::string Key(std::initializer_list<absl::string_view> parts) {
  std::string key;
  for (const absl::string_view part : parts) {
    absl::StrAppend(&key, part, std::string(-part.size() % 4, '\0'));
  }
  return key;
}

std::string SetFor(const char* name, const net::IpAddress& address) {
  return absl::StrCat(name, address.is_ipv6() ? 6 : 4);
}

nlmsghdr* AddSetMessage(net::NetlinkRequest& request, uint8_t type, uint16_t flags,
                        const std::string& set) {
  nlmsghdr* message = net::AddNftablesMessage(request, type, flags, NFPROTO_INET, kTableName);
  mnl_attr_put_strz(message, NFTA_SET_ELEM_LIST_SET, set.c_str());
  return message;
}

void PutElement(nlmsghdr* message, const std::string& key, std::chrono::milliseconds timeout = {}) {
  nlattr* list = mnl_attr_nest_start(message, NFTA_SET_ELEM_LIST_ELEMENTS);
  nlattr* element = mnl_attr_nest_start(message, NFTA_LIST_ELEM);
  nlattr* value = mnl_attr_nest_start(message, NFTA_SET_ELEM_KEY);
  mnl_attr_put(message, NFTA_DATA_VALUE, key.size(), key.data());
  mnl_attr_nest_end(message, value);
  if (timeout.count() != 0) {
    mnl_attr_put_u64(message, NFTA_SET_ELEM_TIMEOUT, htobe64(timeout.count()));
  }
  mnl_attr_nest_end(message, element);
  mnl_attr_nest_end(message, list);
}

constexpr char kTarget[] = "NFQUEUE";
constexpr uint32_t kRevision = 3;

// A rule of the family inet cannot make the kernel load the target's module, but this question
// does.
absl::Status LoadQueueTarget(int socket) {
  net::NetlinkRequest request;
  nlmsghdr* message =
      request.AddNetfilter(NFNL_SUBSYS_NFT_COMPAT << 8 | NFNL_MSG_COMPAT_GET, 0, NFPROTO_IPV4, 0);
  mnl_attr_put_strz(message, NFTA_COMPAT_NAME, kTarget);
  mnl_attr_put_u32(message, NFTA_COMPAT_REV, htonl(kRevision));
  mnl_attr_put_u32(message, NFTA_COMPAT_TYPE, htonl(1));  // A target, and no match.
  return WithContext(request.Exchange(socket), "cannot load the module xt_NFQUEUE");
}

void AddQueueRule(net::NetlinkRequest& request, const char* chain, uint16_t flags) {
  const xt_NFQ_info_v3 info = {.queuenum = kQueueNumber, .queues_total = 1, .flags = flags};
  nlmsghdr* message = net::AddNftablesMessage(request, NFT_MSG_NEWRULE, NLM_F_CREATE | NLM_F_APPEND,
                                              NFPROTO_INET, kTableName);
  mnl_attr_put_strz(message, NFTA_RULE_CHAIN, chain);
  nlattr* list = mnl_attr_nest_start(message, NFTA_RULE_EXPRESSIONS);
  nlattr* expression = mnl_attr_nest_start(message, NFTA_LIST_ELEM);
  mnl_attr_put_strz(message, NFTA_EXPR_NAME, "target");
  nlattr* target = mnl_attr_nest_start(message, NFTA_EXPR_DATA);
  mnl_attr_put_strz(message, NFTA_TARGET_NAME, kTarget);
  mnl_attr_put_u32(message, NFTA_TARGET_REV, htonl(kRevision));
  mnl_attr_put(message, NFTA_TARGET_INFO, sizeof(info), &info);
  for (nlattr* nest : {target, expression, list}) mnl_attr_nest_end(message, nest);
}

}  // namespace

absl::Status Table::Install(const Duty& duty) {
  RETURN_IF_ERROR(LoadQueueTarget(owner_));
  RETURN_IF_ERROR(net::ApplyNftables(TableScript(duty), owner_));
  // Until this, `hold` drops what it should queue.
  const absl::Status status = net::CommitNftables(owner_, [](net::NetlinkRequest& request) {
    AddQueueRule(request, kQueueChain, 0);
    AddQueueRule(request, kQueueOrPassChain, NFQ_FLAG_BYPASS);
    AddSetMessage(request, NFT_MSG_DELSETELEM, 0, "admitted4");
    AddSetMessage(request, NFT_MSG_DELSETELEM, 0, "admitted6");
  });
  RETURN_IF_ERROR(WithContext(status, "nftables: cannot add the target NFQUEUE"));
  for (const char* set : {"services", "tunnels"}) {
    for (const std::string& key : KeysOf(set)) services_.insert({set, key});
  }
  return absl::OkStatus();
}

Table::Element Table::ElementOf(const char* set, const Flow& flow, std::optional<uid_t> uid) {
  return {SetFor(set, flow.source.address),
          Key({flow.source.address.bytes(), BytesOf(htons(flow.source.port)),
               flow.destination.address.bytes(), BytesOf(htons(flow.destination.port)),
               uid ? BytesOf(*uid) : ""})};
}

bool Table::Has(const Element& element) const {
  net::NetlinkRequest request;
  PutElement(AddSetMessage(request, NFT_MSG_GETSETELEM, 0, element.set), element.key);
  return request.Exchange(owner_).ok();
}

std::vector<std::string> Table::KeysOf(const char* set) const {
  std::vector<std::string> keys;
  const auto collect = [&](const nlattr* element) {
    const nlattr* key =
        net::FindAttribute(net::FindAttribute(element, NFTA_SET_ELEM_KEY), NFTA_DATA_VALUE);
    if (key == nullptr) return;
    keys.emplace_back(static_cast<const char*>(mnl_attr_get_payload(key)),
                      mnl_attr_get_payload_len(key));
  };
  net::NetlinkRequest request;
  AddSetMessage(request, NFT_MSG_GETSETELEM, NLM_F_DUMP, set);
  const absl::Status status = request.Exchange(owner_, [&](const nlmsghdr* message) {
    net::ForEachAttribute(
        net::FindAttribute(message, sizeof(nfgenmsg), NFTA_SET_ELEM_LIST_ELEMENTS), collect);
  });
  if (!status.ok()) LogError("cannot list ", set, ": ", status.message());
  return keys;
}

absl::Status Table::Change(uint8_t type, const std::vector<Element>& elements,
                           std::chrono::milliseconds timeout) {
  absl::Status status;
  for (size_t first = 0; first < elements.size(); first += kMaxElementsAtOnce) {
    status.Update(net::CommitNftables(owner_, [&](net::NetlinkRequest& request) {
      for (const Element& each : absl::MakeSpan(elements).subspan(first, kMaxElementsAtOnce)) {
        PutElement(AddSetMessage(request, type, 0, each.set), each.key, timeout);
      }
    }));
  }
  return status;
}

void Table::Add(const std::vector<Element>& elements, std::chrono::milliseconds timeout) {
  const absl::Status status = Change(NFT_MSG_NEWSETELEM, elements, timeout);
  if (!status.ok()) LogError("cannot add to ", elements.front().set, ": ", status.message());
}

// One element that has expired fails its whole transaction.
void Table::Delete(const std::vector<Element>& elements) {
  std::vector<Element> left = elements;
  absl::Status status;
  do {
    std::erase_if(left, [this](const Element& each) { return !Has(each); });
    status = Change(NFT_MSG_DELSETELEM, left);
  } while (absl::IsNotFound(status));
  if (!status.ok()) LogError("cannot delete from ", left.front().set, ": ", status.message());
}

void Table::Admit(const Flow& flow, bool to_many) {
  Add({ElementOf("admitted", flow)}, to_many ? kToManyLease : std::chrono::milliseconds());
}

void Table::Revoke(const std::vector<Flow>& flows) {
  std::vector<Element> elements;
  elements.reserve(flows.size());
  for (const Flow& flow : flows) elements.push_back(ElementOf("admitted", flow));
  Delete(elements);
}

bool Table::IsNoted(const Flow& flow) const { return Has(ElementOf("sent", flow)); }

bool Table::WasSentBy(const Flow& flow, uid_t uid) const {
  return Has(ElementOf("sent_by", flow, uid));
}

// A map from flow to user would say at once, but nftables 1.0.6 cannot write one for IPv6.
std::optional<uid_t> Table::SenderOf(const Flow& flow) {
  if (!IsNoted(flow)) return std::nullopt;
  const auto sent = [&](uid_t uid) { return WasSentBy(flow, uid); };
  auto found = std::ranges::find_if(senders_, sent);
  if (found == senders_.end()) {
    senders_.clear();
    for (const std::string& key : KeysOf("senders")) {
      std::memcpy(&senders_.emplace_back(), key.data(), sizeof(uid_t));
    }
    found = std::ranges::find_if(senders_, sent);
    if (found == senders_.end()) return std::nullopt;
  }
  std::rotate(senders_.begin(), found, found + 1);
  return senders_.front();
}

void Table::SetSender(const Flow& flow, uid_t uid) {
  Add({ElementOf("sent", flow), ElementOf("sent_by", flow, uid)});
}

void Table::RemoveSender(const Flow& flow, uid_t uid) { Delete({ElementOf("sent_by", flow, uid)}); }

void Table::RemoveNote(const Flow& flow, uid_t uid) {
  Delete({ElementOf("sent", flow), ElementOf("sent_by", flow, uid)});
}

bool Table::HasHeardFrom(const net::IpAddress& address) const {
  return Has({SetFor("askers", address), Key({address.bytes()})});
}

void Table::Slow(uid_t uid, const net::IpAddress& address) {
  Add({{SetFor("noisy", address), Key({BytesOf(uid), address.bytes()})}});
}

void Table::SetServices(const std::set<Port>& services, const std::set<uint16_t>& tunnels) {
  std::set<Element> wanted;
  for (const auto& [protocol, port] : services) {
    wanted.insert({"services", Key({BytesOf(protocol), BytesOf(htons(port))})});
  }
  for (const uint16_t port : tunnels) wanted.insert({"tunnels", BytesOf(htons(port))});
  std::vector<Element> gone;
  std::vector<Element> added;
  std::ranges::set_difference(services_, wanted, std::back_inserter(gone));
  std::ranges::set_difference(wanted, services_, std::back_inserter(added));
  Delete(gone);
  Add(added);
  services_ = std::move(wanted);
}

}  // namespace wireup::guard
