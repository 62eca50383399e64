// As much of libpmix's wire as the host must know. Every release of libpmix has to read what older
// clients send, so these forms do not change. All functions are thread-safe.

#ifndef WIREUP_PMI2_PMIX_HOST_WIRE_H_
#define WIREUP_PMI2_PMIX_HOST_WIRE_H_

#include <sys/types.h>

#include <compare>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace wireup::pmi {

inline constexpr size_t kHeaderBytes = 8 + sizeof(size_t);
inline constexpr size_t kMaxGreetingBytes = 4096;
// libpmix answers a greeting that it accepts with a status and an index. Messages follow.
inline constexpr size_t kWelcomeBytes = 8;

// How a client writes integers. Those of libpmix 4 and later leave out leading zeros.
enum class Encoding : uint8_t { kFixed, kCompact };

// What the first bytes of a connection amount to.
struct Greeting {
  enum class Kind : uint8_t { kIncomplete, kForeign, kTooOld, kRank };

  Kind kind = Kind::kForeign;
  size_t size = 0;    // kRank: how many bytes it has.
  uint32_t rank = 0;  // kTooOld and kRank: the one that it claims to be.
  Encoding encoding = Encoding::kCompact;
  absl::string_view after_credential;  // Part of the given bytes.
};

// Anything but the greeting of a client in `job_namespace` is foreign.
Greeting ReadGreeting(absl::string_view bytes, absl::string_view job_namespace);

// The same greeting from `user` and `group`, whatever credential it had.
std::string WithCredential(const Greeting& greeting, uid_t user, gid_t group);

// Each takes a message's header at least. A reply has the tag of its request.
size_t MessageBytes(absl::string_view message);
uint32_t TagOf(absl::string_view message);

struct Member {
  std::string job;  // A namespace, or a group's name.
  uint32_t rank = 0;

  auto operator<=>(const Member&) const = default;
};

struct ClientRequest {
  enum class Kind : uint8_t {
    kOther,  // Also one that cannot be read.
    kCommit,
    kGet,
    kJobControl,
    kFinalize,
    // The collectives.
    kFence,
    kConnect,
    kDisconnect,
    kConstruct,
    kDestruct,
  };

  Kind kind = Kind::kOther;
  std::string group;            // kConstruct and kDestruct.
  std::vector<Member> members;  // Of a collective other than kDestruct, or the owner for kGet.
  bool may_collect = false;     // False only if it is known not to ask for the members' data.
  uint32_t timeout_seconds = 0;
  std::string file_to_remove;  // kJobControl: once the client has ended.
};

// `message` is whole, and has its header.
ClientRequest ReadRequest(absl::string_view message, Encoding encoding);

// Changes a commit so that what it keeps to the node goes to the whole job.
void ShareLocalValues(std::string& commit, Encoding encoding);

std::string StatusReply(uint32_t tag, int32_t status, Encoding encoding);
std::string FinalizeRequest(uint32_t tag, Encoding encoding);

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_PMIX_HOST_WIRE_H_
