#include "drivers/federation/linux/rules.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace wireup::federation {
namespace {

// Rewrites the port in each packet, before anything else sees one that arrives and after all else
// has seen one that leaves. So it needs no connection tracking. The program on the busy port would
// pass for the window, and so must not reach the peers.
constexpr char kMove[] = R"(table inet $name {
  flags owner
  chain move_in {
    type filter hook prerouting priority -500;
    iifname != "lo" $ip daddr $address $ip saddr { $peers } $protocol dport $busy $protocol dport set $spare
  }
  chain move_out {
    type filter hook postrouting priority 500;
    oifname != "lo" $ip daddr { $peers } $protocol sport $busy drop
    oifname != "lo" $ip daddr { $peers } $protocol sport $spare $protocol sport set $busy accept
  }
}
)";

}  // namespace

std::string RulesName(uint16_t first_port) {
  return absl::StrCat("wireup_federation_", first_port);
}

std::string MoveScript(uint16_t first_port, const net::IpAddress& address,
                       const std::set<net::IpAddress>& peers,
                       const std::map<uint16_t, uint16_t>& moved) {
  std::string script;
  for (const auto& [busy, spare] : moved) {
    for (const char* protocol : {"tcp", "udp"}) {
      script += absl::StrReplaceAll(kMove, {{"$protocol", protocol},
                                            {"$busy", absl::StrCat(busy)},
                                            {"$spare", absl::StrCat(spare)}});
    }
  }
  const auto append = [](std::string* out, const net::IpAddress& peer) { *out += peer.text(); };
  return absl::StrReplaceAll(script, {{"$name", RulesName(first_port)},
                                      {"$ip", address.is_ipv6() ? "ip6" : "ip"},
                                      {"$address", address.text()},
                                      {"$peers", absl::StrJoin(peers, ", ", append)}});
}

}  // namespace wireup::federation
