#include "pmi2/core/agent/chunk_frames.h"

#include <endian.h>
#include <zstd.h>

#include <cstdint>
#include <cstring>
#include <string>

#include "common/status.h"

namespace wireup::pmi {
namespace {

constexpr size_t kHeaderBytes = sizeof(uint32_t);
constexpr size_t kMinCompressedBytes = 256;
constexpr int kLevel = 1;

std::string WithHeader(absl::string_view bytes, bool is_compressed) {
  const uint32_t header = htole32(2 * bytes.size() + (is_compressed ? 1 : 0));
  return absl::StrCat(absl::string_view(reinterpret_cast<const char*>(&header), kHeaderBytes),
                      bytes);
}

absl::Status Malformed() { return absl::DataLossError("a peer sent a malformed chunk"); }

}  // namespace

ChunkList FrameChunks(ChunkList chunks, bool compress) {
  const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(
      compress ? ZSTD_createCCtx() : nullptr, ZSTD_freeCCtx);
  ChunkList framed;
  char frame[ZSTD_COMPRESSBOUND(kChunkBytes)];
  while (!chunks.chunks().empty()) {
    const std::string chunk = chunks.TakeFirst();
    size_t size = chunk.size();
    if (context != nullptr && size >= kMinCompressedBytes && size <= kChunkBytes) {
      size = ZSTD_compressCCtx(context.get(), frame, sizeof frame, chunk.data(), size, kLevel);
    }
    const bool pays = ZSTD_isError(size) == 0 && 4 * size < 3 * chunk.size();
    framed.AppendWhole(WithHeader(pays ? absl::string_view(frame, size) : chunk, pays));
  }
  return framed;
}

absl::Status ChunkReader::Read(absl::string_view framed,
                               absl::FunctionRef<absl::Status(absl::string_view)> take) {
  char plain[kChunkBytes];
  while (!framed.empty()) {
    uint32_t header = 0;
    if (framed.size() < kHeaderBytes) return Malformed();
    std::memcpy(&header, framed.data(), kHeaderBytes);
    header = le32toh(header);
    framed.remove_prefix(kHeaderBytes);
    if (header / 2 > framed.size()) return Malformed();
    absl::string_view chunk = framed.substr(0, header / 2);
    framed.remove_prefix(chunk.size());
    if (header % 2 != 0) {
      // zstd would also decode its obsolete formats, and any number of frames.
      constexpr absl::string_view kMagic = "\x28\xb5\x2f\xfd";
      if (chunk.substr(0, kMagic.size()) != kMagic ||
          ZSTD_findFrameCompressedSize(chunk.data(), chunk.size()) != chunk.size()) {
        return Malformed();
      }
      if (context_ == nullptr) context_.reset(ZSTD_createDCtx());
      if (context_ == nullptr) return absl::ResourceExhaustedError("out of memory");
      const size_t size =
          ZSTD_decompressDCtx(context_.get(), plain, sizeof plain, chunk.data(), chunk.size());
      if (ZSTD_isError(size) != 0) return Malformed();
      chunk = {plain, size};
    }
    RETURN_IF_ERROR(take(chunk));
  }
  return absl::OkStatus();
}

void ChunkReader::Free::operator()(ZSTD_DCtx_s* context) const { ZSTD_freeDCtx(context); }

}  // namespace wireup::pmi
