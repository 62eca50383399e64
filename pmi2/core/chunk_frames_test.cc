#include "pmi2/core/agent/chunk_frames.h"

#include <gmock/gmock.h>
#include <zstd.h>

#include <string>

#include "absl/strings/str_join.h"

namespace wireup::pmi {
namespace {

std::string Packed(const std::string& bytes, bool compress) {
  ChunkList chunks;
  chunks.AppendDivisible(bytes);
  return absl::StrJoin(FrameChunks(chunks, compress).chunks(), "");
}

// The bytes, or the error's text.
std::string Unpacked(absl::string_view framed) {
  std::string plain;
  const absl::Status status = ChunkReader().Read(framed, [&plain](absl::string_view chunk) {
    plain.append(chunk.data(), chunk.size());
    return absl::OkStatus();
  });
  return status.ok() ? plain : std::string(status.message());
}

constexpr char kMalformed[] = "a peer sent a malformed chunk";

TEST(ChunkFramesTest, CompressedAndPlainChunksCanBeJoined) {
  const std::string text(3 * kChunkBytes + 1, 'x');
  EXPECT_LT(Packed(text, true).size(), 200);
  EXPECT_EQ(Unpacked(Packed(text, true) + Packed("short", true) + Packed(text, false)),
            text + "short" + text);
}

TEST(ChunkFramesTest, AChunkThatIsCutShortIsRefused) {
  const std::string framed = Packed(std::string(1000, 'x'), true);
  for (size_t size = 1; size < framed.size(); ++size) {
    EXPECT_EQ(Unpacked(framed.substr(0, size)), kMalformed) << size;
  }
}

TEST(ChunkFramesTest, AFrameThatHoldsMoreThanAChunkIsRefused) {
  for (const std::string& text :
       {std::string(kChunkBytes, 'x'), std::string(kChunkBytes + 1, 'x')}) {
    std::string frame(100, '\0');
    frame.resize(ZSTD_compress(frame.data(), frame.size(), text.data(), text.size(), 1));
    const std::string header = {static_cast<char>(2 * frame.size() + 1), 0, 0, 0};
    EXPECT_EQ(Unpacked(header + frame), text.size() == kChunkBytes ? text : kMalformed);
  }
}

}  // namespace
}  // namespace wireup::pmi
