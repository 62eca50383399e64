#include "slurm_plugins/container/slurmd_exit.h"

// Slurm's headers come last.
#include "slurm_plugins/support/compat.h"

namespace wireup::slurm {

// Slurm has no hook for this. But the first thing that slurmd frees is a list that it never uses,
// and a list calls a function of its maker's for each item.
void BeforeSlurmdExits(void (*stop)()) {
  if (assoc_mgr_wckey_list != nullptr) return;
  assoc_mgr_wckey_list = list_create([](void* item) { reinterpret_cast<void (*)()>(item)(); });
  list_append(assoc_mgr_wckey_list, reinterpret_cast<void*>(stop));
}

}  // namespace wireup::slurm
