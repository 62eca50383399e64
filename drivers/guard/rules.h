// The guard's one nftables table. It depends on the site's settings, and on no job. Thread-safe.
//
// Arriving: a SYN, or a datagram of a flow that is not in `admitted`, waits in a queue for the
// service. With no service it is dropped, unless it is for one of the node's own `services`.
//
// Leaving: each UDP flow is noted in `sent`, and with its user in `sent_by`, since its socket may
// be closed before anyone asks. A second user's datagram on a noted flow waits for the service.

#ifndef WIREUP_DRIVERS_GUARD_RULES_H_
#define WIREUP_DRIVERS_GUARD_RULES_H_

#include <chrono>
#include <cstdint>
#include <string>

#include "drivers/guard/options.h"

namespace wireup::guard {

inline constexpr char kTableName[] = "wireup_guard";  // Of the family inet.
inline constexpr uint16_t kQueueNumber = 299;

// The rules refuse a packet that comes back from the service with this mark. The mark of any other
// is left alone.
inline constexpr uint32_t kRefusedMark = 0x77697265;

// The service sends an empty datagram to itself this often. Three missed ones mean that it hangs.
inline constexpr std::chrono::milliseconds kHeartbeatPeriod(500);

// These chains get their one rule by netlink: libnftables cannot write iptables' NFQUEUE target,
// which more kernels have than nftables' own.
inline constexpr char kQueueChain[] = "to_queue";
inline constexpr char kQueueOrPassChain[] = "to_queue_or_pass";

// Makes the table, or replaces its rules and keeps what its sets hold.
std::string TableScript(const Duty& duty);

}  // namespace wireup::guard

#endif  // WIREUP_DRIVERS_GUARD_RULES_H_
