#ifndef WIREUP_PMI2_CORE_AGENT_CHUNK_FRAMES_H_
#define WIREUP_PMI2_CORE_AGENT_CHUNK_FRAMES_H_

#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "pmi2/core/chunk_list.h"

struct ZSTD_DCtx_s;

namespace wireup::pmi {

// Gives each chunk the form in which it travels: a little-endian 32-bit number, then the bytes. The
// number is twice their count, plus one if they are a zstd frame. With `compress`, a chunk is
// compressed if that saves a quarter of it.
ChunkList FrameChunks(ChunkList chunks, bool compress);

// Undoes FrameChunks. Thread-compatible.
class ChunkReader {
 public:
  // `framed` is some framed chunks end to end. Calls `take` with each, and stops at its first
  // error. Anything else is DataLoss, and so is a frame that holds more than kChunkBytes.
  absl::Status Read(absl::string_view framed,
                    absl::FunctionRef<absl::Status(absl::string_view)> take);

 private:
  struct Free {
    void operator()(ZSTD_DCtx_s* context) const;
  };

  std::unique_ptr<ZSTD_DCtx_s, Free> context_;  // Made for the first compressed chunk.
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_CORE_AGENT_CHUNK_FRAMES_H_
