// The layout of a node's key store in shared memory, and the reader that tasks use.
//
//   StoreHeader | StoreSlot[slot_count] ... | records, from records_offset on
//
// The slots are a hash table with linear probing. A record is a RecordHeader, the key and the
// value, with no padding. The agent is the only writer; it makes `generation` odd while it writes.

#ifndef WIREUP_PMI2_STORE_STORE_VIEW_H_
#define WIREUP_PMI2_STORE_STORE_VIEW_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace wireup::pmi {

// "WUS" and the layout's version. A reader that sees another value uses the wire instead.
inline constexpr uint32_t kStoreMagic = 0x57555301;

struct StoreHeader {
  uint32_t magic;
  std::atomic<uint32_t> generation;
  uint32_t slot_count;  // A power of two.
  uint32_t records_offset;
};

struct StoreSlot {
  uint32_t hash;
  uint32_t offset;  // Of the record, from the start of the store; 0 in a free slot.
};

struct RecordHeader {
  uint16_t key_size;
  uint16_t value_size;
};

// FNV-1a, folded so that the low bits depend on the whole key.
inline uint32_t StoreHash(const char* key, size_t size) {
  uint64_t hash = 0xcbf29ce484222325;
  for (size_t i = 0; i < size; ++i) hash = (hash ^ static_cast<uint8_t>(key[i])) * 0x100000001b3;
  return static_cast<uint32_t>(hash ^ (hash >> 32));
}

// Reads a mapping that it does not own. It takes no lock, never waits, and stays inside the
// mapping whatever that holds. Thread-safe.
class StoreView {
 public:
  StoreView() = default;
  // `base` must be aligned for StoreHeader.
  StoreView(const void* base, size_t size) : base_(static_cast<const char*>(base)), size_(size) {}

  // Copies the value of `key` into `value`, with no closing zero, and returns its size. Returns -1,
  // with `value` undefined, if the key is absent, the value exceeds `capacity` or the agent was
  // writing: the caller then asks the agent.
  ptrdiff_t Get(const char* key, size_t key_size, char* value, size_t capacity) const {
    if (size_ < sizeof(StoreHeader)) return -1;
    const auto& header = *reinterpret_cast<const StoreHeader*>(base_);
    const uint32_t generation = header.generation.load(std::memory_order_acquire);
    if (header.magic != kStoreMagic || generation % 2 != 0) return -1;
    const ptrdiff_t size = Find(header.slot_count, key, key_size, value, capacity);
    std::atomic_thread_fence(std::memory_order_acquire);
    return header.generation.load(std::memory_order_relaxed) == generation ? size : -1;
  }

 private:
  ptrdiff_t Find(uint32_t slot_count, const char* key, size_t key_size, char* value,
                 size_t capacity) const {
    if (slot_count > size_ / sizeof(StoreSlot)) return -1;
    const uint32_t hash = StoreHash(key, key_size);
    for (uint32_t probe = 0; probe < slot_count; ++probe) {
      const size_t index = (hash + probe) & (slot_count - 1);
      StoreSlot slot;
      if (!Read(sizeof(StoreHeader) + index * sizeof slot, &slot, sizeof slot)) return -1;
      if (slot.offset == 0) return -1;
      if (slot.hash != hash) continue;
      RecordHeader record;
      if (!Read(slot.offset, &record, sizeof record)) return -1;
      const size_t key_offset = slot.offset + sizeof record;
      if (record.key_size != key_size || key_size > size_ - key_offset) continue;
      if (std::memcmp(base_ + key_offset, key, key_size) != 0) continue;
      if (record.value_size > capacity) return -1;
      return Read(key_offset + key_size, value, record.value_size) ? record.value_size : -1;
    }
    return -1;
  }

  bool Read(size_t offset, void* out, size_t size) const {
    if (offset > size_ || size > size_ - offset) return false;
    std::memcpy(out, base_ + offset, size);
    return true;
  }

  const char* base_ = nullptr;
  size_t size_ = 0;
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_STORE_STORE_VIEW_H_
