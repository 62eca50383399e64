// Sends requests to the guards of other hosts, and passes on only the replies that deserve belief.
// It does no I/O and reads no clock. Thread-compatible.
//
// Before its first request a host must prove that it holds the cluster's key, with a credential of
// root's for a nonce, its address and a token. Each reply must then show that token.

#ifndef WIREUP_DRIVERS_GUARD_ASKER_H_
#define WIREUP_DRIVERS_GUARD_ASKER_H_

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "drivers/guard/flow.h"
#include "drivers/guard/guard.pb.h"
#include "drivers/guard/link.h"

namespace wireup::guard {

// What the host at `address` signs.
std::string ProofText(uint64_t nonce, const net::IpAddress& address, uint64_t token);

class Asker {
 public:
  // Without this window, the repeats after a host's pause would swamp it.
  static constexpr size_t kMaxOpenRequests = 64;
  static constexpr size_t kMaxWaitingRequests = 8192;

  // The error is Unavailable if the host is silent, and PermissionDenied if it is none of the
  // cluster's.
  using Done = std::function<void(const absl::StatusOr<proto::Message>& reply)>;
  using Verified = std::function<void(const absl::StatusOr<std::string>& text)>;

  struct Means {
    std::function<void(const Route&, const proto::Message&)> send;
    // Gives the credential's text. Unavailable means that this host cannot tell.
    std::function<void(const std::string& credential, Verified)> verify;
  };

  explicit Asker(Means means) : means_(std::move(means)) {}

  // `done` is called once, perhaps from within this call. It must not call this object.
  void Ask(Route route, proto::Message request, Done done);

  // False if nobody has asked for this reply.
  bool OnReply(const Route& route, const proto::Message& reply);
  // A request has found the remote port closed.
  void OnBounce(const Route& route, const proto::Message& request);

  // Sets the time for the calls above, and repeats or gives up requests.
  void Advance(Time now);

  bool is_idle() const { return open_.empty(); }
  bool IsBusy(const Route& route) const;

 private:
  struct Request {
    Route route;
    proto::Message message;
    Done done;
    uint32_t tries = 0;
    Time due;
  };
  struct Host {
    uint64_t token = 0;  // Until it is proven.
    bool is_proving = false;
    absl::Status refusal;
    Time refused_until;
    size_t open = 0;
    std::list<Request> waiting;
  };
  using Requests = std::map<uint64_t, Request>;  // By nonce, without the number of the try.

  Requests::iterator FindRequest(const Route& route, uint64_t nonce);
  Request Close(Requests::iterator request);
  void ForgetStrangers();
  void Pump(const Route& route);
  void Send(uint64_t nonce, Request& request);
  void CheckProof(const Route& route, const proto::Message& reply);
  void GiveUp(Requests::iterator open, const absl::Status& error);
  void Fail(const Route& route, const absl::Status& error);

  Means means_;
  Time now_;
  Time next_sweep_;
  std::map<Route, Host> hosts_;
  size_t max_hosts_ = 0;  // Before ForgetStrangers.
  Requests open_;
  size_t waiting_for_proof_ = 0;
};

}  // namespace wireup::guard

#endif  // WIREUP_DRIVERS_GUARD_ASKER_H_
