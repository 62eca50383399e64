// Passes a UDP flow that leaves this host from one user to another.
//
// Its receiver may have admitted it as the first user's. So the second user's datagrams wait until
// that receiver has forgotten the flow. Meanwhile it is nobody's.

#ifndef WIREUP_DRIVERS_GUARD_HANDOVERS_H_
#define WIREUP_DRIVERS_GUARD_HANDOVERS_H_

#include <cstddef>
#include <map>
#include <optional>
#include <vector>

#include "drivers/guard/callers.h"
#include "drivers/guard/context.h"
#include "drivers/guard/judge.h"

namespace wireup::guard {

class Handovers {
 public:
  // All must outlive this.
  Handovers(Context& context, const Callers& callers, Judge& judge, AdmittedFlows& admitted)
      : context_(context), callers_(callers), judge_(judge), admitted_(admitted) {}

  void OnPacket(const Packet& packet);

  // As Judge::Advance.
  void Advance();
  bool is_idle() const { return handovers_.empty(); }

 private:
  struct Handover {
    std::vector<Packet> packets;
    Time due = Time::max();
    bool receiver_is_silent = false;
  };

  void Start(const Flow& flow, Handover& handover);
  void Finish(const Flow& flow, const Handover& handover);

  Context& context_;
  const Callers& callers_;
  Judge& judge_;
  AdmittedFlows& admitted_;
  std::map<Flow, Handover> handovers_;
  std::map<uid_t, size_t> held_for_;
};

}  // namespace wireup::guard

#endif  // WIREUP_DRIVERS_GUARD_HANDOVERS_H_
