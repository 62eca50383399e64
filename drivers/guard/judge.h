// Takes each packet that arrives through the queue, gathers the facts that the policy asks for, and
// gives the verdict.

#ifndef WIREUP_DRIVERS_GUARD_JUDGE_H_
#define WIREUP_DRIVERS_GUARD_JUDGE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "drivers/guard/admitted_flows.h"
#include "drivers/guard/callers.h"
#include "drivers/guard/context.h"
#include "drivers/guard/job_book.h"
#include "drivers/guard/policy.h"
#include "drivers/guard/refusal_log.h"

namespace wireup::guard {

class Judge {
 public:
  using Identified = std::function<void(const absl::StatusOr<proto::Caller>&)>;

  // All must outlive this.
  Judge(Context& context, Callers& callers, JobBook& jobs, AdmittedFlows& admitted,
        RefusalLog& refusals)
      : context_(context),
        callers_(callers),
        jobs_(jobs),
        admitted_(admitted),
        refusals_(refusals) {}

  void OnPacket(const Packet& packet);

  // Goes on with the calls that have news. Call it after anything else, and every few milliseconds
  // unless this is idle.
  void Advance();
  bool is_idle() const { return calls_.empty(); }

  // A UDP flow that arrives here is about to have another sender, and gets no credit for the last.
  void Forget(const Flow& flow);

  // Asks the host that `flow` comes from. `done` must not call this object.
  void Identify(const Flow& flow, uint32_t interface, proto::Question question, Identified done);

 private:
  // A SYN, or the datagrams of one flow.
  struct Call {
    Flow flow;
    uint32_t interface = 0;
    net::Socket listener;
    Time start;
    std::vector<uint32_t> packets;
    uint32_t needs_met = 0;  // A bit for each Ruling::Kind that has been acted on.
    bool answers_listener = false;
    bool knows_callers_job = false;
    std::optional<Holder> holder;
    std::optional<absl::StatusOr<proto::Caller>> caller;
  };

  absl::StatusOr<net::Socket> FindListener(const Flow& flow, uint32_t interface) const;
  bool IsLocal(const Flow& flow, uint32_t interface) const;
  void Hold(Call& call, uint32_t packet);
  Facts FactsOf(const Call& call);
  void Consider(uint64_t id);
  void Obtain(uint64_t id, Call& call, Ruling::Kind need);
  void Record(const Call& call, const Facts& facts, const Ruling& ruling);
  void Finish(uint64_t id, Verdict verdict);

  Context& context_;
  Callers& callers_;
  JobBook& jobs_;
  AdmittedFlows& admitted_;
  RefusalLog& refusals_;
  std::map<uint64_t, Call> calls_;
  std::map<Flow, uint64_t> udp_calls_;
  std::map<net::IpAddress, size_t> held_from_;
  std::set<uint64_t> with_news_;
  uint64_t last_id_ = 0;
  Time next_sweep_;
};

}  // namespace wireup::guard

#endif  // WIREUP_DRIVERS_GUARD_JUDGE_H_
