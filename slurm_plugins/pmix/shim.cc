// mpi/pmix_vN: Slurm's mpi interface, passed on to our mpi_pmi2.so in the folder above.
//
// A link to that file would not do. srun sends the nodes only its plugin's id, so an srun without
// Wireup needs them to know the id of Slurm's own mpi/pmix_vN.

#include <dlfcn.h>

#include <climits>
#include <cstdint>
#include <cstdio>
#include <cstring>

#include "slurm_plugins/support/plugin.h"
// Slurm's headers come last.
#include "slurm_plugins/support/compat.h"

namespace {

using wireup::slurm::MpiStepInfo;
using wireup::slurm::MpiTaskInfo;
using wireup::slurm::PluginType;

void* core = nullptr;  // Never closed.

template <typename Result, typename... Arguments>
Result Call(const char* name, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(core, name))(arguments...);
}

// Null if it opened, or else why not.
const char* OpenCore() {
  Dl_info self = {};
  dladdr(PluginType(), &self);
  const auto folder = static_cast<int>(std::strrchr(self.dli_fname, '/') - self.dli_fname);
  char path[PATH_MAX];
  std::snprintf(path, sizeof path, "%.*s/../mpi_pmi2.so", folder, self.dli_fname);
  core = dlopen(path, RTLD_LAZY);
  if (core == nullptr) return dlerror();
  const auto* version = static_cast<const uint32_t*>(dlsym(core, "plugin_version"));
  const bool fits = version != nullptr && *version == SLURM_VERSION_NUMBER &&
                    dlsym(core, "mpi_p_serve_as") != nullptr;
  return fits ? nullptr : "../mpi_pmi2.so is not of the same build of Wireup";
}

}  // namespace

extern "C" {

int init() {
  const char* failure = OpenCore();
  if (failure == nullptr) return Call<int>("init");
  error("%s: %s", PluginType(), failure);
  return SLURM_ERROR;
}

int fini() { return Call<int>("fini"); }

void* mpi_p_client_prelaunch(const MpiStepInfo* step, char*** env) {
  Call<void>("mpi_p_serve_as", PluginType());
  return Call<void*>(__func__, step, env);
}

int mpi_p_client_fini(void* state) { return Call<int>(__func__, state); }

int mpi_p_slurmstepd_prefork(const stepd_step_rec_t* step, char*** env) {
  Call<void>("mpi_p_serve_as", PluginType());
  return Call<int>(__func__, step, env);
}

int mpi_p_slurmstepd_task(const MpiTaskInfo* task, char*** env) {
  return Call<int>(__func__, task, env);
}

// Each step reads mpi.conf for itself: see mpi/mpi_conf.h.
void mpi_p_conf_options(s_p_options_t** /*options*/, int* /*count*/) {}
void mpi_p_conf_set(s_p_hashtbl_t* /*table*/) {}
s_p_hashtbl_t* mpi_p_conf_get() { return nullptr; }
xlist* mpi_p_conf_get_printable() { return nullptr; }

}  // extern "C"

#include "check_mpi_hooks.inc"
