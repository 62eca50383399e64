#ifndef WIREUP_DRIVERS_FEDERATION_LINUX_RULES_H_
#define WIREUP_DRIVERS_FEDERATION_LINUX_RULES_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "common/net/address.h"

namespace wireup::federation {

// The name of the nftables table, of the family inet, for the ports that start with `first_port`.
std::string RulesName(uint16_t first_port);

// The script of a table with the flag `owner`, which has spare ports stand in for busy ones.
// `moved` maps a port that `peers` address at `address` to the one that replaces it here. All
// addresses are of one family.
std::string MoveScript(uint16_t first_port, const net::IpAddress& address,
                       const std::set<net::IpAddress>& peers,
                       const std::map<uint16_t, uint16_t>& moved);

}  // namespace wireup::federation

#endif  // WIREUP_DRIVERS_FEDERATION_LINUX_RULES_H_
