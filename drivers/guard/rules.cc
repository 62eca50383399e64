#include "drivers/guard/rules.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace wireup::guard {
namespace {

// A line with $n stands for two, one for each version of IP.
//
// A note in `sent` must outlast the entry in the receiver's `admitted`, or the next user of the
// port would inherit that. Both are renewed by each datagram.
constexpr char kScript[] = R"(
add table inet $table { flags owner; }
flush table inet $table
table inet $table {
  flags owner
  set admitted$n { type $key; flags dynamic, timeout; timeout 30s; size 1048576; }
  set sent$n { type $key; flags dynamic, timeout; timeout 3m; size 2097152; }
  set sent_by$n { type $key . uid; flags dynamic, timeout; timeout 3m; size 2097152; }
  set senders { type uid; flags dynamic; size 1048576; }
  set askers$n { type ipv$n_addr; flags dynamic; size 1048576; }
  set noisy$n { type uid . ipv$n_addr; flags timeout; timeout 5s; }
  set slowed$n { type uid . ipv$n_addr; flags dynamic, timeout; timeout 5s; size 65536; }
  set services { type inet_proto . inet_service; }
  set tunnels { type inet_service; }
  set awake { type mark; flags dynamic, timeout; timeout $patience_ms; size 8; }

  chain $queue_or_pass { }
  chain $queue { }
  chain hold {
    jump $hold
    drop
  }
  chain pass_unless_awake {
    meta mark & 0 @awake goto $queue_or_pass
  }
  chain refuse {
    meta mark set 0
    meta pkttype != host drop
    meta l4proto tcp reject with tcp reset
    reject
  }

  # While the service is down, its port must be silent: "unreachable" says that this is no host of
  # the cluster.
  chain message {
    udp sport $port add @askers$n { $ip saddr }
    socket transparent <= 1 accept
    drop
  }
  # A packet that finds no socket must not pass, since a job may listen by the time that it lands.
  # On loopback, `socket` misses those that are bound to a device.
  chain arriving {
    frag frag-off != 0 accept
    udp dport $port goto message
    th dport != $guarded accept
    meta mark $refused goto refuse
    $flow @admitted$n accept
    meta l4proto . th dport @services goto pass_unless_awake
    udp sport < 1024 $reverse @sent$n goto pass_unless_awake
    iif lo goto hold
    socket transparent <= 1 goto hold
    goto refuse
  }
  chain input {
    type filter hook input priority 200
    tcp flags & (syn | ack) != syn accept
    $flow @admitted$n meta pkttype host update @admitted$n { $flow } accept
    meta l4proto { tcp, udp } goto arriving
  }

  # No job is admitted by these, so users may share them. A tunnel's datagram has the user of the
  # packet inside it.
  chain shared_flow {
    add @senders { $quota } accept
    update @sent$n { $flow } update @sent_by$n { $flow . meta skuid }
  }
  # IP_FREEBIND lets any user send from another host's IPv6 address.
  chain new_flow {
    udp sport $port udp length 8 update @awake { meta mark & 0 } drop
    udp sport $port accept
    udp sport < 1024 goto shared_flow
    udp dport < 1024 goto shared_flow
    udp sport @tunnels goto shared_flow
    udp dport @tunnels goto shared_flow
    meta nfproto ipv6 meta skuid != 0 fib saddr type != local $drop
    add @senders { $quota } $drop
    $flow @sent$n meta skuid >= 0 goto hold
    update @sent$n { $flow } update @sent_by$n { $flow . meta skuid } accept
    meta skuid >= 0 $drop
  }
  # Before DNAT, so that a flow is noted as its answers will arrive.
  chain output {
    type filter hook output priority -110
    tcp flags & (syn | ack) != syn accept
    meta skuid . $ip daddr @noisy$n update @slowed$n { meta skuid . $ip daddr $slowly } $drop
    $flow . meta skuid @sent_by$n update @sent$n { $flow } update @sent_by$n { $flow . meta skuid } accept
    meta l4proto udp goto new_flow
  }
}
)";

std::string ForVersion(absl::string_view line, absl::string_view n, absl::string_view ip) {
  const std::string expanded =
      absl::StrReplaceAll(line, {{"$key", "ipv$n_addr . inet_service . ipv$n_addr . inet_service"},
                                 {"$flow", "$ip saddr . udp sport . $ip daddr . udp dport"},
                                 {"$reverse", "$ip daddr . udp dport . $ip saddr . udp sport"}});
  return absl::StrReplaceAll(expanded, {{"$n", n}, {"$ip", ip}}) + "\n";
}

}  // namespace

std::string TableScript(const Duty& duty) {
  std::string script;
  for (absl::string_view line : absl::StrSplit(kScript, '\n')) {
    script += ForVersion(line, "4", "ip");
    if (absl::StrContains(line, "$n")) script += ForVersion(line, "6", "ip6");
  }
  return absl::StrReplaceAll(
      script, {{"$table", kTableName},
               {"$port", absl::StrCat(duty.options.port)},
               {"$guarded", duty.is_node() ? FormatRanges({duty.ports}) : "0"},
               {"$refused", absl::StrCat(kRefusedMark)},
               {"$patience_", absl::StrCat(3 * kHeartbeatPeriod.count())},
               {"$queue_or_pass", kQueueOrPassChain},
               {"$queue", kQueueChain},
               {"$hold", duty.options.enforce ? kQueueChain : kQueueOrPassChain},
               {"$drop", duty.options.enforce ? "drop" : "accept"},
               {"$quota", "meta skuid limit rate over 1000/second burst 250000 packets"},
               {"$slowly", "limit rate over 4000/second burst 400 packets"}});
}

}  // namespace wireup::guard
