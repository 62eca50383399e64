#include "pmi2/client/local_store.h"

#include <algorithm>
#include <cstdlib>
#include <new>
#include <utility>

#include "pmi2/store/store_view.h"

namespace wireup::pmi::client {

// The key and the value follow it in the same allocation.
struct LocalStore::Entry {
  Entry* next;
  uint64_t serial;
  std::string_view key;
  std::string_view value;
};

namespace {

uint32_t Hash(std::string_view key) { return StoreHash(key.begin(), key.size()); }

}  // namespace

bool LocalStore::Put(std::string_view key, std::string_view value) {
  void* memory = std::malloc(sizeof(Entry) + key.size() + value.size());
  if (memory == nullptr) return false;
  char* key_copy = static_cast<char*>(memory) + sizeof(Entry);
  char* value_copy = std::copy(key.begin(), key.end(), key_copy);
  std::copy(value.begin(), value.end(), value_copy);

  Entry** link = &buckets_[Hash(key) % buckets_.size()];
  while (*link != nullptr && (*link)->key != key) link = &(*link)->next;
  Entry* replaced = *link;
  *link = new (memory) Entry{.next = replaced != nullptr ? replaced->next : nullptr,
                             .serial = put_count_++,
                             .key = {key_copy, key.size()},
                             .value = {value_copy, value.size()}};
  std::free(replaced);
  return true;
}

std::optional<std::string_view> LocalStore::Get(std::string_view key) const {
  const Entry* entry = buckets_[Hash(key) % buckets_.size()];
  while (entry != nullptr && entry->key != key) entry = entry->next;
  if (entry == nullptr) return std::nullopt;
  return entry->value;
}

// A position is a bucket in its high half and a depth in its low half.
std::optional<std::string_view> LocalStore::NextKey(uint64_t& position) const {
  for (uint64_t bucket = position >> 32; bucket < buckets_.size(); position = ++bucket << 32) {
    const Entry* entry = buckets_[bucket];
    for (auto depth = static_cast<uint32_t>(position); depth > 0 && entry != nullptr; --depth) {
      entry = entry->next;
    }
    if (entry == nullptr) continue;
    ++position;
    return entry->key;
  }
  return std::nullopt;
}

void LocalStore::ForgetFirst(uint64_t puts) {
  for (Entry*& first : buckets_) {
    for (Entry** link = &first; *link != nullptr;) {
      if ((*link)->serial < puts) {
        std::free(std::exchange(*link, (*link)->next));
      } else {
        link = &(*link)->next;
      }
    }
  }
}

}  // namespace wireup::pmi::client
