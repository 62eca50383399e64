// Answers questions about this host's own callers, and slows a user who floods another host.

#ifndef WIREUP_DRIVERS_GUARD_CALLERS_H_
#define WIREUP_DRIVERS_GUARD_CALLERS_H_

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <utility>

#include "drivers/guard/context.h"

namespace wireup::guard {

class Callers {
 public:
  explicit Callers(Context& context) : context_(context) {}

  // `flow` is the question's, as this host sees it, and has left by that interface. `done` is
  // called as by Holders::Find.
  void Answer(const Flow& flow, uint32_t interface, const proto::Question& question,
              std::function<void(const proto::Caller&)> done);

  // When a broadcast or multicast flow of this host's may last have been admitted somewhere.
  Time last_answer_to_many() const { return last_answer_to_many_; }

 private:
  std::optional<net::Socket> FindSocket(const Flow& flow, uint32_t interface) const;
  std::optional<net::Socket> FindCaller(const Flow& flow, uint32_t interface, uid_t likely);
  void CountCall(uid_t uid, const Flow& flow, const proto::Question& question);

  Context& context_;
  Time last_answer_to_many_ = Now();
  Time counted_since_;
  std::map<std::pair<uid_t, net::IpAddress>, int> load_;
};

}  // namespace wireup::guard

#endif  // WIREUP_DRIVERS_GUARD_CALLERS_H_
