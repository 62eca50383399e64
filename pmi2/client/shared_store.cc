#include "pmi2/client/shared_store.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <cstring>

#include "pmi2/store/store_view.h"

namespace wireup::pmi::client {

std::span<const char> MapStore(int fd) {
  struct stat file = {};
  const int seals = fcntl(fd, F_GET_SEALS);
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(fd, &file) != 0) return {};
  const auto size = static_cast<size_t>(file.st_size);
  // Under a limit, the program needs its address space more than it needs quick reads.
  rlimit limit = {};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || size > limit.rlim_cur / 16) return {};
  // The file is mostly holes, which mlockall(MCL_FUTURE) or a core dump would fill.
  void* base = mmap(nullptr, size, PROT_NONE, MAP_SHARED | MAP_NORESERVE, fd, 0);
  if (base == MAP_FAILED) return {};
  munlock(base, size);
  madvise(base, size, MADV_DONTDUMP);
  if (mprotect(base, size, PROT_READ) == 0) {
    uint32_t magic = 0;
    std::memcpy(&magic, base, sizeof magic);
    if (magic == kStoreMagic) return {static_cast<const char*>(base), size};
  }
  munmap(base, size);
  return {};
}

std::optional<int> SharedStore::Get(std::string_view key, char* value, int capacity) const {
  if (capacity <= 0) return std::nullopt;
  const StoreView view(memory_.data(), memory_.size());
  const ptrdiff_t size = view.Get(key.begin(), key.size(), value, capacity - 1);
  if (size < 0) return std::nullopt;
  value[size] = '\0';
  return static_cast<int>(size);
}

std::optional<std::string_view> SharedStore::NextKey(uint64_t& position) const {
  const uint32_t slot_count = Read<uint32_t>(offsetof(StoreHeader, slot_count)).value_or(0);
  while (position < slot_count) {
    const auto slot = Read<StoreSlot>(sizeof(StoreHeader) + position++ * sizeof(StoreSlot));
    if (!slot) break;
    const auto record = slot->offset != 0 ? Read<RecordHeader>(slot->offset) : std::nullopt;
    const uint64_t key_offset = slot->offset + sizeof(RecordHeader);
    if (record && key_offset + record->key_size <= memory_.size()) {
      return std::string_view(memory_.data() + key_offset, record->key_size);
    }
  }
  return std::nullopt;
}

template <typename T>
std::optional<T> SharedStore::Read(uint64_t offset) const {
  if (offset + sizeof(T) > memory_.size()) return std::nullopt;
  T value;
  std::memcpy(&value, memory_.data() + offset, sizeof value);
  return value;
}

}  // namespace wireup::pmi::client
