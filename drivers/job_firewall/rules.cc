#include "drivers/job_firewall/rules.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/string_view.h"

namespace wireup::job_firewall {
namespace {

static_assert(kDaemonBit == 0x8000, "the next rules spell it out");
constexpr char kSetDaemonBit[] = " tcp urgptr set tcp urgptr | 0x8000";
constexpr char kHasDaemonBit[] = "tcp urgptr >= 0x8000";
constexpr char kSetTcpTag[] = "tcp urgptr set tcp urgptr | ";
constexpr char kHasTcpTag[] = "tcp urgptr & 0x7fff == ";

constexpr char kSyn[] = "tcp flags & (syn | ack) == syn";
constexpr char kHasVerdict[] = "tcp flags & psh == psh";
constexpr char kPassOtherTcp[] = "tcp flags & (syn | ack) != syn accept";
constexpr char kIpv4Id[] = "meta l4proto udp ip id ";
// nftables 1.0 cannot set `ip6 flowlabel`.
constexpr char kIpv6Label[] = "meta l4proto udp meta nfproto ipv6 @nh,16,16 ";

struct Family {
  bool is_ipv6;
  const char* name;
  // Whether a packet goes to a broadcast or multicast address.
  const char* to_many;
  const char* to_one;
};
constexpr std::array<Family, 2> kFamilies = {
    {{false, "ip", " meta nfproto ipv4 fib daddr type { broadcast, multicast }",
      " fib daddr type != { broadcast, multicast }"},
     {true, "ip6", " ip6 daddr ff00::/8", " ip6 daddr != ff00::/8"}}};

uint32_t LocalId(uint32_t tag) { return 0x8000 | tag; }
// Bit 7 stays clear, because segmentation offload adds up to 127 to the id.
uint32_t RemoteId(uint32_t tag) { return 0x8000 | tag << 8; }
uint32_t Label(uint32_t tag) { return 0xf000 | tag; }

std::string Braces(const std::vector<std::string>& items) {
  return absl::StrCat("{ ", absl::StrJoin(items, ", "), " }");
}

struct Rules {
  template <typename... Pieces>
  void Add(const Pieces&... pieces) {
    lines.push_back(absl::StrCat(pieces...));
  }

  std::vector<std::string> lines;
};

class Script {
 public:
  // Such as Command("add", "set", name, ...).
  template <typename... Pieces>
  void Command(absl::string_view verb, absl::string_view type, const Pieces&... pieces) {
    absl::StrAppend(&text_, verb, " ", type, " ", kTableFamily, " ", kTableName, " ", pieces...,
                    "\n");
  }

  // Starts the chain afresh. The rules that follow go into it.
  void Chain(absl::string_view name, absl::string_view hook = "") {
    chain_ = std::string(name);
    Command("add", "chain", name, hook.empty() ? "" : " { type filter hook ", hook,
            hook.empty() ? "" : "; }");
    Command("flush", "chain", name);
  }

  template <typename... Pieces>
  void Rule(const Pieces&... pieces) {
    Command("add", "rule", chain_, " ", pieces...);
  }

  // Makes or updates a chain that holds `earlier`. Each rule takes time to parse and to
  // commit, so the earlier ones stay if all new ones come before or after them.
  void Fill(const std::string& name, const Rules& rules, const Rules& earlier) {
    const std::vector<std::string>& lines = rules.lines;
    auto kept = std::ranges::search(lines, earlier.lines);
    if (kept.empty()) {
      Chain(name);
      kept = {lines.begin(), lines.begin()};
    }
    for (auto line = kept.begin(); line != lines.begin();) {
      Command("insert", "rule", name, " ", *--line);
    }
    for (auto line = kept.end(); line != lines.end(); ++line) {
      Command("add", "rule", name, " ", *line);
    }
  }

  const std::string& text() const { return text_; }

 private:
  std::string chain_;
  std::string text_;
};

std::string Name(uint32_t job_id, absl::string_view part) {
  return absl::StrCat("job_", job_id, "_", part);
}

std::string AskedSet(uint32_t job_id, const Family& family) {
  return Name(job_id, absl::StrCat("asked_", family.name));
}

// nft takes a group only as a path below /sys/fs/cgroup, of which it keeps the inode number. This
// path still works after the group has been removed.
std::string Key(const Cgroup& group) {
  return absl::StrCat("\"../../../proc/self/fd/", group.directory->get(), "\"");
}

std::string SrunPorts(const Site& site) {
  return absl::StrCat("tcp dport ", FormatRanges({site.srun_ports}));
}

// Whether a SYN goes to one of `ports`, and to a socket that is bound as Slurm binds its own.
std::string ToSlurm(const Site& site, NumberRange ports) {
  return absl::StrCat("tcp dport ", FormatRanges({ports}),
                      site.srun_binds_one_address ? " " : " socket wildcard 1 ");
}

// Each address once, with the tag of the node that has it.
std::map<std::string, uint32_t> PeerTags(const Guard& guard, const Family& family) {
  std::map<std::string, uint32_t> tags;
  for (const auto& [node, peer] : guard.peers) {
    for (const net::IpAddress& address : peer.addresses) {
      if (address.is_ipv6() == family.is_ipv6) tags.emplace(address.text(), peer.tag);
    }
  }
  return tags;
}

// The tags that the job's packets to other nodes can have.
std::set<uint32_t> RemoteTags(const Guard& guard) {
  std::set<uint32_t> tags;
  for (const auto& [node, peer] : guard.peers) {
    if (!peer.addresses.empty()) tags.insert({peer.tag, guard.tag});
  }
  return tags;
}

void WriteTagChain(uint32_t tag, Script& script) {
  script.Chain(absl::StrCat("tag_", tag));
  script.Rule(kSetTcpTag, tag);
  script.Rule(kIpv4Id, "set ip id & 0x7f | ", RemoteId(tag));
  script.Rule(kIpv6Label, "set ", Label(tag));
}

// What a job learns after its start goes first or last, where it costs least to add.
Rules SendingRules(const Site& site, const Guard& guard) {
  Rules rules;
  // slurmstepd is not root when it connects to an srun, which may run inside another job.
  for (auto launcher = guard.launchers.rbegin(); launcher != guard.launchers.rend(); ++launcher) {
    rules.Add(SrunPorts(site), launcher->is_ipv6() ? " ip6" : " ip", " daddr ", launcher->text(),
              kSetDaemonBit);
  }
  // slurmstepd sends such a datagram, to see that the kernel knows it as the job's.
  rules.Add("udp dport ", site.greeting_port, " drop");
  for (const Family& family : kFamilies) {
    rules.Add("update @", AskedSet(guard.job_id, family), " { ", family.name,
              " daddr . udp dport . udp sport }");
  }
  rules.Add("oif lo ", kSetTcpTag, guard.tag);
  rules.Add("oif lo ", kIpv4Id, "set ", LocalId(guard.tag));
  rules.Add("oif lo ", kIpv6Label, "set ", Label(guard.tag));
  for (const Family& family : kFamilies) {
    std::vector<std::string> targets;
    for (const auto& [address, tag] : PeerTags(guard, family)) {
      targets.push_back(absl::StrCat(address, " : goto tag_", tag));
    }
    if (targets.empty()) continue;
    rules.Add(family.name, " daddr vmap ", Braces(targets));
    rules.Add("oif != lo", family.to_many, " goto tag_", guard.tag);
  }
  return rules;
}

void AdmitPeers(const Guard& guard, const Family& family, Rules& rules) {
  const auto has_tag = [&family](uint32_t tag) {
    return family.is_ipv6 ? absl::StrCat(kIpv6Label, Label(tag))
                          : absl::StrCat(kIpv4Id, "& 0xff00 == ", RemoteId(tag));
  };
  const auto from = [&family](const std::vector<std::string>& addresses) {
    return absl::StrCat(" ", family.name, " saddr ", Braces(addresses));
  };
  std::vector<std::string> all;
  std::map<uint32_t, std::vector<std::string>> by_tag;
  for (const auto& [address, tag] : PeerTags(guard, family)) {
    all.push_back(address);
    by_tag[tag].push_back(address);
  }
  if (all.empty()) return;
  rules.Add(kHasTcpTag, guard.tag, from(all), " accept");
  for (const auto& [tag, addresses] : by_tag) {
    const bool alike = tag == guard.tag;
    rules.Add(has_tag(guard.tag), from(addresses), alike ? "" : family.to_one, " accept");
    if (!alike) rules.Add(has_tag(tag), from(addresses), family.to_many, " accept");
  }
}

Rules ReceivingRules(const Site& site, const Guard& guard) {
  Rules rules;
  const Openings openings = guard.AllOpenings();
  if (openings.all) return rules;

  for (const Family& family : kFamilies) AdmitPeers(guard, family, rules);
  rules.Add("iif lo ", kHasTcpTag, guard.tag, " accept");
  rules.Add("iif lo ", kIpv4Id, LocalId(guard.tag), " accept");
  rules.Add("iif lo ", kIpv6Label, Label(guard.tag), " accept");

  const std::string to_srun = ToSlurm(site, site.srun_ports);
  rules.Add(to_srun, kHasDaemonBit, " accept");
  for (const Family& family : kFamilies) {
    const std::string flow = absl::StrCat(family.name, " saddr . udp sport . udp dport");
    const std::string asked = AskedSet(guard.job_id, family);
    rules.Add(flow, " @", asked, " update @", asked, " { ", flow, " } accept");
    // The copy that the kernel gives this node of a datagram that the job has sent to many.
    rules.Add("iif != lo ", family.name, " daddr . udp dport . udp sport @", asked,
              family.is_ipv6 ? " fib saddr . iif" : " fib saddr", " type local accept");
  }
  for (const net::IpAddress& controller : site.controllers) {
    rules.Add(to_srun, controller.is_ipv6() ? "ip6" : "ip", " saddr ", controller.text(),
              " accept");
  }
  if (!openings.ports.empty()) {
    rules.Add("th dport { ", FormatRanges(openings.ports), " } accept");
  }
  rules.Add("jump hold");
  const std::string count = absl::StrCat(" counter name ", CounterName(guard.job_id));
  rules.Add("meta l4proto tcp", count, " reject with tcp reset");
  rules.Add("meta l4proto udp", count, " reject");
  return rules;
}

void WriteCounterAndSets(uint32_t job_id, Script& script) {
  script.Command("add", "counter", CounterName(job_id));
  for (const Family& family : kFamilies) {
    script.Command("add", "set", AskedSet(job_id, family), " { type ",
                   family.is_ipv6 ? "ipv6_addr" : "ipv4_addr",
                   " . inet_service . inet_service; flags dynamic, timeout; timeout 3m; ",
                   "gc-interval 1m; }");
  }
}

}  // namespace

std::string TableScript(const Site& site, bool keep_counters) {
  Script script;
  script.Command("add", "table");
  script.Command(keep_counters ? "flush" : "delete", "table");
  script.Command("add", "table");
  for (const char* name : {"senders", "receivers"}) {
    script.Command("add", "map", name, " { type cgroupsv2 : verdict; }");
    script.Command("flush", "map", name);
    script.Chain(absl::StrCat("find_", name));
  }

  script.Chain("untag");
  script.Rule("tcp urgptr != 0 tcp urgptr set 0");
  script.Rule(kIpv4Id, ">= ", LocalId(0), " ip id set ip id & 0x7fff");
  script.Rule(kIpv6Label, ">= ", Label(0), " @nh,16,16 set 0");

  const std::string to_ephemeral = ToSlurm(site, site.ephemeral_ports);
  script.Chain("hold");
  script.Rule(to_ephemeral, kHasVerdict, " iif lo ", kHasDaemonBit, " accept");
  script.Rule(kHasVerdict, " return");
  const std::string hold = absl::StrCat("log group ", site.greeting_port, " drop");
  script.Rule(to_ephemeral, hold);
  // slurmctld may call from an address that slurm.conf does not give.
  script.Rule(ToSlurm(site, site.srun_ports), "iif != lo ", hold);

  // After any NAT has chosen the destination.
  script.Chain("output", "output priority 200");
  script.Rule(kPassOtherTcp);
  script.Rule("udp dport ", site.greeting_port, " meta skuid != 0 drop");
  script.Rule(kHasVerdict, " oif lo meta skuid 0 accept");
  script.Rule("jump untag");
  script.Rule(SrunPorts(site), " meta skuid 0", kSetDaemonBit);
  script.Rule("goto find_senders");

  // What a container sends through this node may leave with the node's address.
  script.Chain("forward", "forward priority 200");
  script.Rule(kPassOtherTcp);
  script.Rule("udp dport ", site.greeting_port, " drop");
  script.Rule("goto untag");

  // A SYN may meet an earlier connection in TIME_WAIT, which has no cgroup, and TCP would then pass
  // it to the listener unchecked. tproxy ends that connection first, and does nothing else to a
  // listener that is not transparent. It also makes the kernel reassemble IPv6 before the input
  // hook.
  script.Chain("prerouting", "prerouting priority 200");
  script.Rule(kPassOtherTcp);
  script.Rule(kSyn, " tproxy ip to ip daddr");
  script.Rule(kSyn, " tproxy ip6 to ip6 daddr");

  script.Chain(kInputChain, "input priority 200");
  script.Rule(kPassOtherTcp);
  script.Rule("goto find_receivers");
  return script.text();
}

std::string LevelScript(int level) {
  Script script;
  for (const char* name : {"senders", "receivers"}) {
    script.Command("add", "rule", "find_", name, " socket cgroupv2 level ", level, " vmap @", name);
  }
  return script.text();
}

std::string GuardScript(const Site& site, const Guard& guard, const Guard* written) {
  Script script;
  if (written == nullptr) WriteCounterAndSets(guard.job_id, script);
  const std::set<uint32_t> known = written ? RemoteTags(*written) : std::set<uint32_t>();
  for (const uint32_t tag : RemoteTags(guard)) {
    if (!known.contains(tag)) WriteTagChain(tag, script);
  }
  for (const auto& [part, rules_of] :
       {std::pair{"sends", &SendingRules}, std::pair{"receives", &ReceivingRules}}) {
    script.Fill(Name(guard.job_id, part), rules_of(site, guard),
                written ? rules_of(site, *written) : Rules());
  }
  for (const Cgroup& group : guard.groups) {
    if (written && std::ranges::count(written->groups, group.id, &Cgroup::id) != 0) continue;
    script.Command("add", "element", "senders { ", Key(group), " : goto ",
                   Name(guard.job_id, "sends"), " }");
    script.Command("add", "element", "receivers { ", Key(group), " : goto ",
                   Name(guard.job_id, "receives"), " }");
  }
  return script.text();
}

std::string RemoveGroupScript(const Cgroup& group) {
  Script script;
  for (const char* name : {"senders", "receivers"}) {
    script.Command("delete", "element", name, " { ", Key(group), " }");
  }
  return script.text();
}

std::string RemoveGuardScript(const Guard& guard) {
  std::string groups;
  for (const Cgroup& group : guard.groups) groups += RemoveGroupScript(group);
  Script script;
  for (const char* part : {"sends", "receives"}) {
    script.Command("flush", "chain", Name(guard.job_id, part));
    script.Command("delete", "chain", Name(guard.job_id, part));
  }
  for (const Family& family : kFamilies) {
    script.Command("delete", "set", AskedSet(guard.job_id, family));
  }
  script.Command("delete", "counter", CounterName(guard.job_id));
  return groups + script.text();
}

std::string CounterName(uint32_t job_id) { return Name(job_id, "refused"); }

}  // namespace wireup::job_firewall
