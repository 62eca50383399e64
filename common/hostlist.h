// Slurm's hostlists, such as "nid[00001-00004,00009],login1": ordered lists with repeats.
// Thread-safe.

#ifndef WIREUP_COMMON_HOSTLIST_H_
#define WIREUP_COMMON_HOSTLIST_H_

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace wireup {

inline constexpr size_t kMaxHostNameBytes = 64;
inline constexpr size_t kMaxHostsInSpan = 65536;
inline constexpr size_t kDefaultMaxHosts = size_t{1} << 20;

// The names in `list`, in order. Several brackets give every combination, the last varying
// fastest, and text may follow the last one. Bad syntax is InvalidArgument; more than `max_hosts`
// names is OutOfRange, found before they are made.
absl::StatusOr<std::vector<std::string>> ExpandHostlist(absl::string_view list,
                                                        size_t max_hosts = kDefaultMaxHosts);

// The short form of `hosts`, in the same order: {"n1", "n2", "n5"} is "n[1-2,5]".
std::string RangedHostlist(absl::Span<const std::string> hosts);

// Sorts as people count: "r2n9" before "r2n10" before "r10n1". Of names that differ only in the
// last number, those with fewer digits come first.
void SortHosts(std::vector<std::string>& hosts);

// Sorts and removes repeats.
void UniqHosts(std::vector<std::string>& hosts);

// 0 for null, and for a bad list.
size_t CountHosts(const char* hostlist);

}  // namespace wireup

#endif  // WIREUP_COMMON_HOSTLIST_H_
