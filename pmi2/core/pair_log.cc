#include "pmi2/core/pair_log.h"

#include <utility>

#include "common/status.h"

namespace wireup::pmi {
namespace {

constexpr size_t kSizeBytes = 3;

// Small enough to stay in the cache and to let a release stream down the tree.
constexpr size_t kChunkBytes = size_t{120} << 10;

}  // namespace

void AppendPair(std::string& pairs, absl::string_view key, absl::string_view value) {
  const char sizes[kSizeBytes] = {static_cast<char>(key.size()), static_cast<char>(value.size()),
                                  static_cast<char>(value.size() >> 8)};
  absl::StrAppend(&pairs, absl::string_view(sizes, kSizeBytes), key, value);
}

absl::Status StorePairs(absl::string_view pairs, KeyStore& store) {
  while (pairs.size() >= kSizeBytes) {
    const auto* sizes = reinterpret_cast<const uint8_t*>(pairs.data());
    const size_t key_size = sizes[0];
    const size_t value_size = sizes[1] | sizes[2] << 8;
    const size_t size = kSizeBytes + key_size + value_size;
    if (key_size > kMaxKeyBytes || value_size > kMaxValueBytes || size > pairs.size()) break;
    RETURN_IF_ERROR(store.Put(pairs.substr(kSizeBytes, key_size),
                              pairs.substr(kSizeBytes + key_size, value_size)));
    pairs.remove_prefix(size);
  }
  return pairs.empty() ? absl::OkStatus() : absl::DataLossError("a peer sent malformed pairs");
}

void PairLog::Add(absl::string_view key, absl::string_view value) {
  AppendPair(ChunkWithRoom(kSizeBytes + key.size() + value.size()), key, value);
}

void PairLog::Append(absl::string_view pairs) {
  ChunkWithRoom(pairs.size()).append(pairs.data(), pairs.size());
}

void PairLog::Splice(PairLog& other) {
  if (bytes_ == 0) {
    std::swap(*this, other);
    return;
  }
  for (const std::string& chunk : other.TakeChunks()) Append(chunk);
}

std::vector<std::string> PairLog::TakeChunks() {
  if (chunks_.empty()) chunks_.emplace_back();
  bytes_ = 0;
  return std::exchange(chunks_, {});
}

std::string& PairLog::ChunkWithRoom(size_t bytes) {
  bytes_ += bytes;
  if (chunks_.empty() || chunks_.back().size() + bytes > kChunkBytes) chunks_.emplace_back();
  return chunks_.back();
}

}  // namespace wireup::pmi
