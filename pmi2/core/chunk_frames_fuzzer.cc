// Reads the input as framed chunks from a peer. Then packs it, and expects to get it back.

#include <cstdint>
#include <cstdlib>
#include <string>

#include "pmi2/core/agent/chunk_frames.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using wireup::pmi::ChunkList;
  const absl::string_view input(reinterpret_cast<const char*>(data), size);
  wireup::pmi::ChunkReader chunk_reader;
  std::string plain;
  const auto keep = [&plain](absl::string_view chunk) {
    plain.append(chunk.data(), chunk.size());
    return absl::OkStatus();
  };
  chunk_reader.Read(input, keep).IgnoreError();

  plain.clear();
  ChunkList chunks;
  chunks.AppendDivisible(input);
  const ChunkList framed = FrameChunks(chunks, /*compress=*/true);
  for (const std::string& chunk : framed.chunks()) {
    if (!chunk_reader.Read(chunk, keep).ok()) std::abort();
  }
  if (plain != input) std::abort();
  return 0;
}
