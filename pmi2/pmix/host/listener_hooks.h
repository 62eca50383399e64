// Gives connections to libpmix, which has no call for that: it always listens on a port of its own,
// open to every user. So this program defines listen and accept, and the loader binds libpmix to
// those. Its listener becomes an eventfd, and it opens no port. Thread-safe.

#ifndef WIREUP_PMI2_PMIX_HOST_LISTENER_HOOKS_H_
#define WIREUP_PMI2_PMIX_HOST_LISTENER_HOOKS_H_

#include "common/unique_fd.h"

namespace wireup::pmi {

// Until this is called, listen is the kernel's. Call it before libpmix's server starts.
void HookListeners();

// Whether libpmix has called our listen.
bool ListenerIsHooked();

// libpmix's next accept returns it.
void HandToLibpmix(UniqueFd connection);

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_PMIX_HOST_LISTENER_HOOKS_H_
