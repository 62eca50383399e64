// The table of rules.h in the kernel, and what its sets hold. A change that fails is logged: each
// only costs time or a datagram, and none admits anyone. Thread-compatible.

#ifndef WIREUP_DRIVERS_GUARD_TABLE_H_
#define WIREUP_DRIVERS_GUARD_TABLE_H_

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "drivers/guard/flow.h"
#include "drivers/guard/options.h"

namespace wireup::guard {

// How long a broadcast or multicast flow stays admitted. Its datagrams do not renew that, because
// the sender cannot tell every receiver when the flow changes hands.
inline constexpr std::chrono::milliseconds kToManyLease(2000);

class Table {
 public:
  using Port = std::pair<uint8_t, uint16_t>;  // With its protocol.

  // `owner` is the netfilter socket that the table belongs to, and must outlive this.
  explicit Table(int owner) : owner_(owner) {}

  // Writes the rules. No flow stays admitted, since its port may have changed hands unseen.
  absl::Status Install(const Duty& duty);

  // UDP flows that arrive.
  void Admit(const Flow& flow, bool to_many);
  void Revoke(const std::vector<Flow>& flows);

  // UDP flows that leave. One that is noted but has no sender is held, whoever sends.
  bool IsNoted(const Flow& flow) const;
  bool WasSentBy(const Flow& flow, uid_t uid) const;
  std::optional<uid_t> SenderOf(const Flow& flow);
  void SetSender(const Flow& flow, uid_t uid);
  void RemoveSender(const Flow& flow, uid_t uid);
  void RemoveNote(const Flow& flow, uid_t uid);

  // Whether a guard at `address` has ever written to this host.
  bool HasHeardFrom(const net::IpAddress& address) const;

  // For some seconds, limits the rate of the user's calls to `address`.
  void Slow(uid_t uid, const net::IpAddress& address);

  // The ports that stay open while the service is down, and the UDP ports of the kernel itself.
  void SetServices(const std::set<Port>& services, const std::set<uint16_t>& tunnels);

 private:
  struct Element {
    std::string set;
    std::string key;

    auto operator<=>(const Element&) const = default;
  };

  static Element ElementOf(const char* set, const Flow& flow, std::optional<uid_t> uid = {});
  bool Has(const Element& element) const;
  std::vector<std::string> KeysOf(const char* set) const;
  absl::Status Change(uint8_t type, const std::vector<Element>& elements,
                      std::chrono::milliseconds timeout = {});
  void Add(const std::vector<Element>& elements, std::chrono::milliseconds timeout = {});
  void Delete(const std::vector<Element>& elements);

  int owner_;
  std::vector<uid_t> senders_;  // The last that was found is first.
  std::set<Element> services_;
};

}  // namespace wireup::guard

#endif  // WIREUP_DRIVERS_GUARD_TABLE_H_
