#ifndef WIREUP_PMI2_CLIENT_SESSION_H_
#define WIREUP_PMI2_CLIENT_SESSION_H_

#include <atomic>
#include <cstdint>
#include <string_view>

#include "common/unique_fd.h"
#include "pmi2/client/channel.h"
#include "pmi2/client/message.h"
#include "pmi2/client/shared_store.h"

namespace wireup::pmi::client {

// The results of both APIs, which number them alike but for the last.
enum Result : int8_t {
  kSuccess = 0,
  kFail = -1,
  kNotInitialized = 1,
  kNoMemory = 2,
  kInvalidArgument = 3,
  kInvalidKey = 4,
  kInvalidKeyLength = 5,
  kInvalidValue = 6,
  kInvalidValueLength = 7,
  kInvalidLength = 8,
  kPmi1InvalidSpace = 14,
  kPmi2OtherError = 14,
};

std::string_view Variable(const char* name);

// What the two libraries have in common: the way to the server, and the state between init and
// finalize. Those two are called by one thread at a time; between them, all else is thread-safe.
class Session {
 public:
  enum class State : uint8_t { kClosed, kAlone, kConnected };

  constexpr Session() = default;

  // The steps of an init. Each says on standard error why it failed.
  static bool HasServer();
  bool Connect();
  bool Greet(int version, int subversion);
  // Sends a request that also asks Wireup's agent for the shared store.
  bool CallAndMapStore(Request& request, Reply& reply);
  void Begin(State state) { state_ = state; }

  bool Finalize(const Request& request);

  State state() const { return state_; }
  bool dialed() const { return dialed_.valid(); }
  Channel& channel() { return channel_; }
  const SharedStore& store() const { return store_; }

  // Whether there is a server, and it answered with success.
  bool Ask(const Request& request, Reply& reply);
  // The same, but a refusal is explained on standard error as "WHAT failed: REASON".
  bool Demand(std::string_view what, const Request& request, Reply& reply);

  // A put that the server is sure to take, unless it is full, may be held back until the next
  // request. The next fence then reports its failure.
  bool Put(const Request& request, std::string_view key);
  bool Fence(const Request& request);

 private:
  bool CallOrComplain(std::string_view what, const Request& request, Reply& reply);

  std::atomic<State> state_ = State::kClosed;
  UniqueFd dialed_;
  Channel channel_;
  SharedStore store_;
};

}  // namespace wireup::pmi::client

#endif  // WIREUP_PMI2_CLIENT_SESSION_H_
