// libpmix's typed values, for C++. Thread-compatible.

#ifndef WIREUP_PMI2_PMIX_HOST_VALUES_H_
#define WIREUP_PMI2_PMIX_HOST_VALUES_H_

#include <pmix.h>
#include <pmix_server.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace wireup::pmi {

// OK, or "`what`: " and libpmix's name for `status`.
absl::Status Checked(pmix_status_t status, absl::string_view what);

pmix_proc_t MakeProc(const std::string& name, pmix_rank_t rank);

// An array of keys and values to give to libpmix. It copies what is added.
class Infos {
 public:
  Infos() = default;
  Infos(Infos&&) = default;
  ~Infos();

  Infos& Add(const char* key, const void* value, pmix_data_type_t type);
  Infos& Add(const char* key, bool value) { return Add(key, &value, PMIX_BOOL); }
  Infos& Add(const char* key, uint16_t value) { return Add(key, &value, PMIX_UINT16); }
  Infos& Add(const char* key, uint32_t value) { return Add(key, &value, PMIX_UINT32); }
  Infos& Add(const char* key, const std::string& text) {
    return Add(key, text.c_str(), PMIX_STRING);
  }
  Infos& Add(const char* key, const char* text) { return Add(key, text, PMIX_STRING); }
  Infos& AddArray(const char* key, const void* items, size_t count, pmix_data_type_t type);

  pmix_info_t* data() { return items_.data(); }
  size_t size() const { return items_.size(); }

 private:
  std::vector<pmix_info_t> items_;
};

// Reads the directives of a request. A value of the wrong type counts as absent.
class Directives {
 public:
  Directives(const pmix_info_t* items, size_t count) : items_(items, count) {}

  const pmix_value_t* Find(absl::string_view key) const;
  bool Flag(absl::string_view key) const;
  // Of any integer type, unless it is negative.
  std::optional<uint32_t> Number(absl::string_view key) const;
  // A string or bytes; empty if absent.
  std::string Text(absl::string_view key) const;

 private:
  std::span<const pmix_info_t> items_;
};

// A value of any type as bytes, and any number of those back. The caller destructs the values.
std::optional<std::string> Pack(const pmix_value_t& value);
std::vector<pmix_value_t> UnpackAll(std::string bytes);

// Gives `bytes` to libpmix, which may read them after `done` has returned.
void CompleteWithData(pmix_modex_cbfunc_t done, void* context, pmix_status_t status,
                      std::string bytes);

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_PMIX_HOST_VALUES_H_
