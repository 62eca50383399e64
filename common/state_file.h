// The envelope of everything that Wireup keeps on disk. Thread-safe.
//
//   bytes  field (integers are big-endian)
//   8      magic, "WIREUP\r\n"
//   4      length of the kind
//   4      format version
//   4      length of the payload
//   n      kind, such as "cncu.job"
//   n      payload, a Protobuf message
//   4      CRC-32 of all that precedes it
//
// Adding a field to the message needs no new version. Raise the version only for a change that an
// older release must not ignore: that release will refuse the file.

#ifndef WIREUP_COMMON_STATE_FILE_H_
#define WIREUP_COMMON_STATE_FILE_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace google::protobuf {
class MessageLite;
}

namespace wireup {

inline constexpr size_t kMaxStateFileBytes = size_t{256} << 20;

// What a component stores, and the newest version of it that this release knows.
struct StateFormat {
  absl::string_view kind;
  uint32_t version = 1;
};

// A file of any kind, its checksum verified.
struct StateEnvelope {
  std::string kind;
  uint32_t version = 0;
  std::string payload;
};

// Replaces the file (mode 0600) atomically and durably, as ReplaceFile does.
absl::Status SaveState(const std::string& path, StateFormat format,
                       const google::protobuf::MessageLite& message);

// Fills `message` from a file of `format`'s kind, of its version or an older one. Never changes
// the file. NotFound means that there is none, DataLoss that it is damaged or not ours, and
// FailedPrecondition that it is of another kind or a later version; it may also be unreadable.
absl::Status LoadState(const std::string& path, StateFormat format,
                       google::protobuf::MessageLite& message);

// Whether `bytes` start with our magic: tells our files from those of older drivers.
bool HasStateMagic(absl::string_view bytes);

// The steps of SaveState and LoadState, for bytes in memory.
std::string EncodeState(StateFormat format, absl::string_view payload);
absl::StatusOr<StateEnvelope> DecodeState(absl::string_view bytes);
absl::Status ParseState(absl::string_view bytes, StateFormat format,
                        google::protobuf::MessageLite& message);

}  // namespace wireup

#endif  // WIREUP_COMMON_STATE_FILE_H_
