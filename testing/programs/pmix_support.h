// What the libpmix test programs share.

#ifndef WIREUP_TESTING_PROGRAMS_PMIX_SUPPORT_H_
#define WIREUP_TESTING_PROGRAMS_PMIX_SUPPORT_H_

#include <pmix.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

namespace wireup::programs {

inline pmix_proc_t self;

inline void Require(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "rank %u: it is not true that %s\n", self.rank, what);
  std::_Exit(1);
}

inline void Check(pmix_status_t status, const char* call) {
  if (status == PMIX_SUCCESS) return;
  std::fprintf(stderr, "rank %u: %s: %s\n", self.rank, call, PMIx_Error_string(status));
  std::_Exit(1);
}

inline pmix_proc_t Rank(pmix_rank_t rank) {
  pmix_proc_t proc = self;
  proc.rank = rank;
  return proc;
}

inline pmix_info_t Info(const char* key, const void* value, pmix_data_type_t type) {
  pmix_info_t info = {};
  Check(PMIx_Info_load(&info, key, value, type), "PMIx_Info_load");
  return info;
}

inline pmix_info_t Flag(const char* key) {
  const bool yes = true;
  return Info(key, &yes, PMIX_BOOL);
}

inline pmix_info_t Timeout(int seconds) { return Info(PMIX_TIMEOUT, &seconds, PMIX_INT); }

inline std::string Text(const pmix_value_t& value) {
  switch (value.type) {
    case PMIX_STRING:
      return value.data.string != nullptr ? value.data.string : "";
    case PMIX_BOOL:
      return value.data.flag ? "yes" : "no";
    case PMIX_UINT16:
      return std::to_string(value.data.uint16);
    case PMIX_INT:
    case PMIX_UINT32:
    case PMIX_PROC_RANK:
      return std::to_string(value.data.uint32);
    case PMIX_BYTE_OBJECT:
      return {value.data.bo.bytes, value.data.bo.size};
    default:
      return "of another type";
  }
}

// "none" if it is not there.
inline std::string Get(pmix_rank_t rank, const std::string& key,
                       const std::vector<pmix_info_t>& directives = {}) {
  const pmix_proc_t owner = Rank(rank);
  pmix_value_t* value = nullptr;
  if (PMIx_Get(&owner, key.c_str(), directives.data(), directives.size(), &value) != PMIX_SUCCESS) {
    return "none";
  }
  std::string text = Text(*value);
  PMIX_VALUE_RELEASE(value);
  return text;
}

// Bytes of every value, which differ by `seed` and do not compress.
inline std::string ValueOf(uint32_t seed, size_t size) {
  std::string bytes(size, '\0');
  uint32_t state = seed + 1;
  for (char& byte : bytes) byte = static_cast<char>((state = state * 1664525 + 1013904223) >> 24);
  return bytes;
}

inline void PutAndCommit(const std::string& key, std::string bytes,
                         pmix_scope_t scope = PMIX_GLOBAL) {
  pmix_value_t value = {.type = PMIX_BYTE_OBJECT, .data = {.bo = {bytes.data(), bytes.size()}}};
  Check(PMIx_Put(scope, key.c_str(), &value), "PMIx_Put");
  Check(PMIx_Commit(), "PMIx_Commit");
}

// With no members, of the whole job.
inline pmix_status_t Fence(const std::vector<pmix_proc_t>& members = {},
                           const std::vector<pmix_info_t>& directives = {}) {
  return PMIx_Fence(members.data(), members.size(), directives.data(), directives.size());
}

}  // namespace wireup::programs

#endif  // WIREUP_TESTING_PROGRAMS_PMIX_SUPPORT_H_
