// A TCP SYN that the rules have held, and the packet that gives them slurmd's verdict on it.
// rules.h describes both. Thread-compatible.

#ifndef WIREUP_DRIVERS_JOB_FIREWALL_SYN_H_
#define WIREUP_DRIVERS_JOB_FIREWALL_SYN_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"

namespace wireup::job_firewall {

class Syn {
 public:
  // Takes a whole IP packet from any host. nullopt unless it is a plain SYN: one with no verdict
  // yet, and no IPv6 extension header.
  static std::optional<Syn> Parse(absl::string_view packet);

  bool is_ipv6() const;
  uint16_t destination_port() const;

  // The same packet, with the verdict in it.
  std::string WithVerdict(bool admit) const;

 private:
  Syn(absl::string_view packet, size_t tcp) : packet_(packet), tcp_(tcp) {}

  std::string packet_;
  size_t tcp_;  // Where the TCP header starts.
};

}  // namespace wireup::job_firewall

#endif  // WIREUP_DRIVERS_JOB_FIREWALL_SYN_H_
