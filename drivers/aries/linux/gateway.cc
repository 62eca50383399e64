#include "drivers/aries/linux/gateway.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/substitute.h"
#include "common/status.h"
#include "drivers/aries/linux/job_network.h"
#include "drivers/aries/options.h"
#include "drivers/net/nftables.h"
#include "drivers/net/table_keeper.h"

namespace wireup::aries {
namespace {

constexpr char kKeeper[] = "aries";
constexpr char kTable[] = "wireup_aries_gateway";
// Steps that began under Wireup 0.2 have this table, and the last step to end must remove it.
constexpr char kOldTable[] = "wireup_aries";

// The set "borrowed" holds the interfaces on which we turned forwarding on. They forward only to
// jobs.
constexpr char kRules[] = R"(table ip $0 {
  flags owner
  set tunnel_ports { type inet_service; }
  set borrowed { type ifname; }
  chain received { type filter hook prerouting priority raw; udp dport @tunnel_ports notrack; }
  chain sent { type filter hook output priority raw; udp dport @tunnel_ports notrack; }
  chain guard {
    type filter hook input priority filter
    udp dport @tunnel_ports udp sport >= $1 drop
  }
  chain pass {
    type filter hook forward priority filter
    oifname "$2*" ct state established,related accept
    oifname "$2*" drop
    iifname "$2*" ct state invalid,untracked drop
    iifname @borrowed drop
  }
  chain loopback {
    type nat hook input priority 100
    iifname "$2*" ip daddr 127.0.0.0/8 snat to 127.0.0.1
  }
  chain leave {
    type nat hook postrouting priority srcnat
    iifname "$2*" ip saddr $3/8 masquerade
  }
}
)";

std::string ForwardingSysctl(absl::string_view interface) {
  return absl::StrCat("ipv4/conf/", interface, "/forwarding");
}

}  // namespace

absl::StatusOr<UniqueFd> GatewayOwner() { return net::KeptSocket(kKeeper); }

absl::Status StartGatewayKeeper() {
  ASSIGN_OR_RETURN(const UniqueFd socket, net::OpenNetlink(NETLINK_NETFILTER));
  return net::StartTableKeeper(kKeeper, socket.get());
}

absl::StatusOr<std::vector<std::string>> InterfacesThatDoNotForward() {
  ASSIGN_OR_RETURN(const auto addresses, net::ListAddresses(AF_INET));
  std::vector<std::string> names;
  for (const net::InterfaceAddress& entry : addresses) {
    // nftables has no way to write a quote in a name.
    if (entry.interface == "lo" || entry.interface.find('"') != std::string::npos) continue;
    const absl::StatusOr<std::string> on = net::ReadSysctl(ForwardingSysctl(entry.interface));
    RETURN_IF_ERROR(on.status());
    if (on->starts_with('0') && std::ranges::count(names, entry.interface) == 0) {
      names.push_back(entry.interface);
    }
  }
  return names;
}

absl::Status CheckPrivilegedPorts() {
  ASSIGN_OR_RETURN(const std::string text, net::ReadSysctl("ipv4/ip_unprivileged_port_start"));
  if (int first = 0; absl::SimpleAtoi(text, &first) && first >= kFirstUserPort) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(
      absl::StrCat("users may bind ports from ", text, ", and so write to a job's tunnel; run: ",
                   "sysctl -w net.ipv4.ip_unprivileged_port_start=", kFirstUserPort));
}

absl::Status OpenGateway(int owner, uint16_t tunnel_port,
                         const std::vector<std::string>& forwarding_enabled) {
  RETURN_IF_ERROR(CheckPrivilegedPorts());
  std::string script;
  if (!net::HasNftablesTable(NFPROTO_IPV4, kTable, owner)) {
    script = absl::Substitute(kRules, kTable, kFirstUserPort, kNodeEndPrefix,
                              net::IpAddress::FromIpv4(kExitAddresses).text());
  }
  absl::StrAppend(&script, "add element ip ", kTable, " tunnel_ports { ", tunnel_port, " }\n");
  for (const std::string& name : forwarding_enabled) {
    absl::StrAppend(&script, "add element ip ", kTable, " borrowed { \"", name, "\" }\n");
  }
  RETURN_IF_ERROR(net::ApplyNftables(script, owner));
  for (const std::string& name : forwarding_enabled) {
    const absl::Status status = net::WriteSysctl(ForwardingSysctl(name), "1");
    if (!absl::IsNotFound(status)) RETURN_IF_ERROR(status);
  }
  return absl::OkStatus();
}

absl::Status CloseGateway(int owner, const std::vector<std::string>& forwarding_enabled) {
  // Somebody may have made the node a router in the meantime.
  ASSIGN_OR_RETURN(const std::string router, net::ReadSysctl(ForwardingSysctl("all")));
  for (const std::string& name : forwarding_enabled) {
    if (router != "0" || net::ReadSysctl(ForwardingSysctl(name)).value_or("0") == "0") continue;
    RETURN_IF_ERROR(net::WriteSysctl(ForwardingSysctl(name), "0"));
  }
  RETURN_IF_ERROR(net::DeleteNftablesTable(NFPROTO_IPV4, kOldTable, owner));
  return net::DeleteNftablesTable(NFPROTO_IPV4, kTable, owner);
}

}  // namespace wireup::aries
