// How the cores see the links between agents and leaders.

#ifndef WIREUP_PMI2_CORE_NETWORK_H_
#define WIREUP_PMI2_CORE_NETWORK_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "pmi2/core/messages.pb.h"

namespace wireup::pmi {

inline constexpr uint16_t kProtocolVersion = 2;

inline constexpr size_t kMaxMessageBytes = size_t{32} << 20;

// The cores read this clock only to tell the user how long something took.
using ReportClock = std::chrono::steady_clock;

inline uint64_t MicrosecondsSince(ReportClock::time_point start) {
  return std::chrono::duration_cast<std::chrono::microseconds>(ReportClock::now() - start).count();
}

// Their decisions go by ticks. While a core says that it wants ticks, it gets one this often.
inline constexpr int kTicksPerSecond = 4;
inline constexpr std::chrono::milliseconds kTickInterval(1000 / kTicksPerSecond);

// Every node connects to the leader to join, and then disconnects. The leader accepts only so many
// joining nodes at once. One that stays connected for kJoinTime no longer counts.
inline constexpr size_t kMaxJoining = 32;
inline constexpr std::chrono::milliseconds kJoinTime(250);

// Whether every agent stays connected to the leader.
inline bool KeepsLeaderLinks(const proto::Job& job) {
  return job.trace() || job.group_barriers() || job.timing() || job.fault_tolerant();
}

// Whether the leader itself watches that node, and reaches it with no other node's help.
inline bool StartsAsRoot(const proto::Job& job, uint32_t position) {
  return position == 0 || job.fault_tolerant();
}

// Whether the other nodes can join only after that of rank 0, which brings the port.
inline bool ReservesMeetingPort(const proto::Job& job) {
  return job.torch() && job.meeting_port() == 0;
}

inline size_t MaxJoining(const proto::Job& job) {
  return KeepsLeaderLinks(job) || ReservesMeetingPort(job) ? SIZE_MAX : kMaxJoining;
}

// Names a link; never used twice.
using LinkId = uint64_t;
inline constexpr LinkId kNoLink = 0;

// A message as it travels: a little-endian 32-bit length and the Protobuf encoding. It is shared,
// so that one copy serves all the children of a node.
using Frame = std::shared_ptr<const std::string>;

Frame Encode(const proto::Message& message);

// Splits a link's bytes into messages. Thread-compatible.
class FrameDecoder {
 public:
  void Append(absl::string_view bytes);

  // Whether it filled `message`. Bytes that are no message are InvalidArgument.
  absl::StatusOr<bool> Next(proto::Message& message);

  size_t buffered_bytes() const { return buffer_.size(); }

 private:
  std::string buffer_;
  size_t start_ = 0;
};

// What a core's host does for it. No call blocks, and none calls back into the core.
class Network {
 public:
  virtual ~Network() = default;

  // Queues a frame, even on a link that is still connecting. A link that is gone ignores it.
  virtual void Send(LinkId link, const Frame& frame) = 0;

  // Delivers what is queued, then closes. The core hears no more of the link.
  virtual void Close(LinkId link) = 0;
};

// Message makers: Send(link, Encode(AnswerMessage(id, "no such job"))).
proto::Message EndMessage(absl::string_view cause = "");
proto::Message GoodbyeMessage();
proto::Message StartedMessage();
proto::Message AnswerMessage(uint64_t id, absl::string_view error = "");
proto::Message DepartureMessage(const proto::Departure& departure);
proto::Message FailureMessage(absl::string_view text, uint32_t exit_status);

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_CORE_NETWORK_H_
