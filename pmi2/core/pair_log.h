#ifndef WIREUP_PMI2_CORE_PAIR_LOG_H_
#define WIREUP_PMI2_CORE_PAIR_LOG_H_

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "pmi2/store/key_store.h"

namespace wireup::pmi {

inline constexpr size_t kMaxKeyBytes = 64;
inline constexpr size_t kMaxValueBytes = 1024;

// Pairs travel as one byte of key size, two of value size (little-endian), the key and the value,
// back to back. An agent that only passes them on never looks inside.
void AppendPair(std::string& pairs, absl::string_view key, absl::string_view value);

// Puts each of `pairs` into `store`, in order, up to the first that is malformed or does not fit.
absl::Status StorePairs(absl::string_view pairs, KeyStore& store);

// Pairs on their way to a fence, in chunks that each make a message of modest size.
// Thread-compatible.
class PairLog {
 public:
  void Add(absl::string_view key, absl::string_view value);

  // `pairs` must hold whole pairs.
  void Append(absl::string_view pairs);

  // Moves everything from `other` to the end of this log.
  void Splice(PairLog& other);

  // Empties the log. There is always at least one chunk.
  std::vector<std::string> TakeChunks();

  size_t bytes() const { return bytes_; }

 private:
  std::string& ChunkWithRoom(size_t bytes);

  std::vector<std::string> chunks_;
  size_t bytes_ = 0;
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_CORE_PAIR_LOG_H_
