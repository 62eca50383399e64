// This host's addresses, as they were when the object was made. Immutable.

#ifndef WIREUP_DRIVERS_GUARD_OWN_ADDRESSES_H_
#define WIREUP_DRIVERS_GUARD_OWN_ADDRESSES_H_

#include <cstdint>
#include <map>
#include <set>

#include "common/net/address.h"

namespace wireup::guard {

inline constexpr uint32_t kLoopbackInterface = 1;

class OwnAddresses {
 public:
  OwnAddresses();

  bool Has(const net::IpAddress& address) const {
    return address.is_loopback() || interfaces_.contains(address);
  }

  // The index of the interface that has `address`, or else of loopback.
  uint32_t InterfaceOf(const net::IpAddress& address) const;

  // Whether it is a broadcast or multicast address.
  bool IsToMany(const net::IpAddress& address) const {
    return address.is_multicast() || broadcasts_.contains(address);
  }

 private:
  std::map<net::IpAddress, uint32_t> interfaces_;
  std::set<net::IpAddress> broadcasts_;
};

}  // namespace wireup::guard

#endif  // WIREUP_DRIVERS_GUARD_OWN_ADDRESSES_H_
