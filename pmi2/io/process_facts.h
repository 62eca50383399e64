// What /proc says of a task's processes. It reads nothing that a stuck process can hold locked.
// Thread-safe.

#ifndef WIREUP_PMI2_IO_PROCESS_FACTS_H_
#define WIREUP_PMI2_IO_PROCESS_FACTS_H_

#include <sys/types.h>

#include <cstdint>
#include <set>

#include "common/unique_fd.h"

namespace wireup::pmi {

// 0 if the process has gone.
pid_t PidOf(const UniqueFd& process);

// The program that a wrapper waits for, if `pid` is one. Otherwise `pid`.
pid_t Unwrap(pid_t pid);

// The kernel's letter, such as R for running, or '?'.
char ProcessState(pid_t pid);

// Whether the process or a descendant holds one of `sockets`.
bool FamilyHoldsAny(pid_t pid, const std::set<uint32_t>& sockets);

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_IO_PROCESS_FACTS_H_
