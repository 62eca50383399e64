// Takes each datagram that comes to the guard's port. What is malformed, replayed or unasked for is
// dropped and counted.

#ifndef WIREUP_DRIVERS_GUARD_RESPONDER_H_
#define WIREUP_DRIVERS_GUARD_RESPONDER_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "drivers/guard/cluster.h"
#include "drivers/guard/judge.h"
#include "drivers/guard/link.h"

namespace wireup::guard {

class Responder {
 public:
  // All must outlive this. `signer` is the worker that may wait for Cluster::Sign.
  Responder(Context& context, const Link& link, const Cluster& cluster, Worker& signer,
            Callers& callers, Judge& judge, const RefusalLog& refusals)
      : context_(context),
        link_(link),
        cluster_(cluster),
        signer_(signer),
        callers_(callers),
        judge_(judge),
        refusals_(refusals) {}

  void OnDatagram(const Datagram& datagram);

  // A flow can be forgotten only when none of its datagrams is left in the queue.
  void OnQueueEmpty();

  // By cause.
  const std::map<std::string, uint64_t>& dropped() const { return dropped_; }

 private:
  // Returns why it is dropped, or null.
  const char* OnMessage(const Route& route, const proto::Message& message);
  bool IsReplay(uint64_t nonce);
  uint64_t TokenFor(const Route& route);
  void Reply(const Route& route, uint64_t nonce, proto::Message reply);
  void Prove(const Route& route, uint64_t nonce);
  void TellRefusals(const Route& route, const proto::Message& request);

  Context& context_;
  const Link& link_;
  const Cluster& cluster_;
  Worker& signer_;
  Callers& callers_;
  Judge& judge_;
  const RefusalLog& refusals_;
  std::map<net::IpAddress, uint64_t> tokens_;
  std::set<Route> proving_;
  absl::flat_hash_set<uint64_t> nonces_;
  absl::flat_hash_set<uint64_t> older_nonces_;
  std::vector<std::tuple<Route, uint64_t, Flow>> to_forget_;
  std::map<std::string, uint64_t> dropped_ = {
      {"malformed", 0}, {"replayed", 0}, {"unsolicited", 0}};
};

}  // namespace wireup::guard

#endif  // WIREUP_DRIVERS_GUARD_RESPONDER_H_
