// The limits on what a job may ask for. docs/mpi.md lists those that a user can meet.

#ifndef WIREUP_PMI2_CORE_LIMITS_H_
#define WIREUP_PMI2_CORE_LIMITS_H_

#include <cstddef>
#include <cstdint>

namespace wireup::pmi {

inline constexpr size_t kMaxKeyBytes = 64;
inline constexpr size_t kMaxValueBytes = 1024;
inline constexpr size_t kMaxNameBytes = 1024;
// With its closing zero. MPICH 4.0 takes this many bytes from the room for its values.
inline constexpr size_t kMaxJobIdBytes = 64;
inline constexpr size_t kMaxNodeAttributes = 65536;

// The programs that a lone task runs at a time, and the keys that each has apart from the others.
inline constexpr size_t kMaxLoneClients = 256;
inline constexpr size_t kMaxLoneValues = 1024;

// A task with this much unread is not served until it reads.
inline constexpr size_t kMaxUnreadReplyBytes = size_t{64} << 10;
// Requests of one task that wait for other ranks or for the leader.
inline constexpr int kMaxDeferredRequests = 64;
inline constexpr int kMaxTraceLines = 100000;
inline constexpr uint64_t kMaxTimedRounds = 20;

// What all the members of one group barrier, together, may have put since the last fence.
inline constexpr size_t kMaxGroupBytes = size_t{16} << 20;
inline constexpr char kGroupTooLarge[] =
    "the members of a group barrier have put more than 16 MiB together";

inline constexpr uint32_t kMinTreeWidth = 2;
inline constexpr uint32_t kMaxTreeWidth = 1024;
inline constexpr uint32_t kMaxRanks = uint32_t{1} << 24;

// The size of a question that is routed to a node, and how many one agent holds open for others.
inline constexpr size_t kMaxRoutedBytes = size_t{8} << 10;
inline constexpr size_t kMaxRoutedQuestions = 32768;

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_CORE_LIMITS_H_
