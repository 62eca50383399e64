#ifndef WIREUP_PMI2_CLIENT_LOCAL_STORE_H_
#define WIREUP_PMI2_CLIENT_LOCAL_STORE_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace wireup::pmi::client {

// Keys and values that this process keeps for itself. What it returns is valid until it is next
// changed. Thread-compatible.
class LocalStore {
 public:
  constexpr LocalStore() = default;
  LocalStore(const LocalStore&) = delete;
  LocalStore& operator=(const LocalStore&) = delete;
  ~LocalStore() { Clear(); }

  // Adds or replaces a value. False if memory ran out.
  bool Put(std::string_view key, std::string_view value);
  std::optional<std::string_view> Get(std::string_view key) const;

  // The next key from `position`, which starts at 0 and is advanced.
  std::optional<std::string_view> NextKey(uint64_t& position) const;

  // How many puts there have been, and a way to drop that many of the oldest.
  uint64_t put_count() const { return put_count_; }
  void ForgetFirst(uint64_t puts);
  void Clear() { ForgetFirst(put_count_); }

 private:
  struct Entry;

  std::array<Entry*, 1024> buckets_ = {};
  uint64_t put_count_ = 0;
};

}  // namespace wireup::pmi::client

#endif  // WIREUP_PMI2_CLIENT_LOCAL_STORE_H_
