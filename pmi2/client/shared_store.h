#ifndef WIREUP_PMI2_CLIENT_SHARED_STORE_H_
#define WIREUP_PMI2_CLIENT_SHARED_STORE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace wireup::pmi::client {

// Maps the store behind `fd` for reading, for the rest of the process. Empty if that cannot be
// done, if the file could shrink under the reader, or if it would take more than a sixteenth of
// the address space that the process may use.
std::span<const char> MapStore(int fd);

// The node's key store, as the agent shares it. Whatever the memory holds, no read leaves it.
// Thread-safe.
class SharedStore {
 public:
  constexpr SharedStore() = default;
  explicit SharedStore(std::span<const char> memory) : memory_(memory) {}

  bool available() const { return !memory_.empty(); }

  // Stores the value of `key` with a closing zero, and returns its size. With no result, `value`
  // is undefined and only the agent can tell.
  std::optional<int> Get(std::string_view key, char* value, int capacity) const;

  // The next key from `position`, which starts at 0 and is advanced. It points into the store, so
  // it may be torn if a fence completes meanwhile.
  std::optional<std::string_view> NextKey(uint64_t& position) const;

 private:
  template <typename T>
  std::optional<T> Read(uint64_t offset) const;

  std::span<const char> memory_;
};

}  // namespace wireup::pmi::client

#endif  // WIREUP_PMI2_CLIENT_SHARED_STORE_H_
