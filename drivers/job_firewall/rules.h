// The nftables scripts of the job firewall. Thread-safe.
//
// A socket's job is its cgroup. A TCP SYN or a UDP datagram that a job sends to one of its own
// nodes gets that node's tag for the job, and every other packet loses what looks like a tag. A
// job's socket accepts only its tag, and only from the job's nodes. So a tag need not be secret.
//
//   TCP            the urgent pointer, which means nothing in a SYN
//   UDP over IPv6  the low 16 bits of the flow label: 0xf000 + tag
//   UDP over IPv4  the id: 0x8000 + 256 * tag + the old id's low 7 bits, so that fragments of
//                  different datagrams stay apart. Within a node it is 0x8000 + tag.
//
// A broadcast or multicast datagram goes to many nodes, so it gets its sender's tag instead.
//
// Only slurmd can tell whether a listener on an ephemeral port, or on one of srun's, is Slurm's
// own. So the rules hold a stranger's SYN to it: they copy it to netfilter's log, and drop it.
// slurmd sends it again with the PSH flag, and with kDaemonBit if it is to be admitted.
//
// Other TCP packets pass on the first rule. No connection is tracked, so no table of connections
// can fill. For UDP each job has its own set of the ports that it has sent to, which may answer.

#ifndef WIREUP_DRIVERS_JOB_FIREWALL_RULES_H_
#define WIREUP_DRIVERS_JOB_FIREWALL_RULES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "common/ranges.h"
#include "drivers/job_firewall/guard.h"
#include "drivers/net/address.h"

namespace wireup::job_firewall {

inline constexpr char kTableFamily[] = "inet";
inline constexpr char kTableName[] = "wireup_job_firewall";
inline constexpr char kInputChain[] = "input";

// In the urgent pointer beside any tag, this marks a SYN that one of Slurm's daemons vouches for.
inline constexpr uint16_t kDaemonBit = 0x8000;

// What is the same for all jobs.
struct Site {
  uint16_t greeting_port = 0;  // Also the log group of held SYNs.
  NumberRange ephemeral_ports = {32768, 60999};
  // Slurm's daemons may connect to these ports of any job.
  NumberRange srun_ports = kDefaultSrunPorts;
  // If false, only a socket that is bound to all addresses can be an srun's.
  bool srun_binds_one_address = false;
  std::vector<net::IpAddress> controllers;
};

// The table, with no job. If it exists, `keep_counters` spares its counters and sets of UDP ports.
std::string TableScript(const Site& site, bool keep_counters);

// Makes the table look for jobs' groups at a level of the cgroup hierarchy. Needed once for each.
std::string LevelScript(int level);

// Adds a job's rules, or replaces them. Its groups must be open. If the table holds the rules of
// `written`, an earlier state of the same guard, the script is shorter.
std::string GuardScript(const Site& site, const Guard& guard, const Guard* written = nullptr);

std::string RemoveGroupScript(const Cgroup& group);
std::string RemoveGuardScript(const Guard& guard);

// The counter of what the job has refused.
std::string CounterName(uint32_t job_id);

}  // namespace wireup::job_firewall

#endif  // WIREUP_DRIVERS_JOB_FIREWALL_RULES_H_
