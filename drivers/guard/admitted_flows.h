// The UDP flows that have been admitted. Each soon goes into the table, and then passes without the
// service until its port changes hands. Thread-compatible.

#ifndef WIREUP_DRIVERS_GUARD_ADMITTED_FLOWS_H_
#define WIREUP_DRIVERS_GUARD_ADMITTED_FLOWS_H_

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "drivers/guard/flow.h"
#include "drivers/guard/table.h"
#include "drivers/net/sockets.h"

namespace wireup::guard {

class AdmittedFlows {
 public:
  // `table` must outlive this.
  explicit AdmittedFlows(Table& table) : table_(table) {}

  // `datagrams` have waited for the verdict.
  void Add(const Flow& flow, const net::Socket& receiver, bool to_many, size_t datagrams);

  // Whether a datagram that has come through the queue belongs to a flow that was just admitted.
  bool Passes(const Flow& flow, const net::Socket& receiver);

  // Call it whenever the queue is empty, and every few milliseconds unless this is idle.
  void OnQueueEmpty();
  bool is_idle() const { return fresh_.empty(); }

  void Revoke(const Flow& flow);
  void RevokePort(uint16_t port);
  // A socket can leave its port without being closed. `sockets` are all that there are.
  void RevokeMoved(const std::vector<net::Socket>& sockets);

 private:
  struct Fresh {
    uint64_t receiver = 0;  // Its cookie.
    bool to_many = false;
    size_t datagrams = 0;
    bool is_burst = false;
    bool waited_just_now = false;
    bool in_table = false;
    Time admitted;
    Time last_datagram;
  };
  struct Port {
    std::set<uint64_t> receivers;
    std::set<Flow> flows;
  };

  Table& table_;
  std::map<Flow, Fresh> fresh_;
  std::map<uint16_t, Port> ports_;  // Has all that may be in the table, or fresh.
  size_t flows_ = 0;
};

}  // namespace wireup::guard

#endif  // WIREUP_DRIVERS_GUARD_ADMITTED_FLOWS_H_
