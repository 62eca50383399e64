// Slurm's mpi interface, for mpi/pmi2 and each mpi/pmix. It does nothing until a step starts.

#include <cstdint>
#include <cstring>
#include <utility>

#include "common/status.h"
#include "slurm_plugins/mpi/node_side.h"
#include "slurm_plugins/mpi/srun_side.h"
#include "slurm_plugins/mpi/status_socket.h"
#include "slurm_plugins/mpi/stock_plugin.h"
#include "slurm_plugins/support/plugin.h"

namespace wireup::slurm {
namespace {

// A slurmstepd runs one step. A plain pointer, so that no exit handler waits for a thread.
NodeSide* node_side = nullptr;

StepType ServedType() { return {PluginType() + std::strlen("mpi/")}; }

}  // namespace

int mpi_p_init() {
  return EntryPoint([] {
    const slurmd_conf_t* node = NodeConfiguration();
    if (running_in_slurmd() && node != nullptr && node->spooldir != nullptr) {
      RemoveDeadStatusSockets(node->spooldir);
    }
    return absl::OkStatus();
  });
}

int mpi_p_fini() {
  delete std::exchange(node_side, nullptr);
  return SLURM_SUCCESS;
}

void* mpi_p_client_prelaunch(const MpiStepInfo* step, char*** env) {
  void* state = nullptr;
  EntryPoint([&]() -> absl::Status {
    // With `srun --async` the job's step manager launches the step. It runs as root, frees `step`
    // at once and never calls client_fini, so it is no place for our leader.
    if (running_in_slurmstepd()) {
      ASSIGN_OR_RETURN(state, LaunchWithStockPlugin(ServedType(), *step, env));
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(state, StartComponent(ServedType(), *step, env));
    return absl::OkStatus();
  });
  return state;
}

int mpi_p_client_fini(void* state) {
  int exit_status = 0;
  EntryPoint([&] {
    if (state != nullptr) exit_status = FinishComponent(*static_cast<SrunComponent*>(state));
    return absl::OkStatus();
  });
  return exit_status;
}

int mpi_p_slurmstepd_prefork(const stepd_step_rec_t* step, char*** env) {
  return EntryPoint([&] {
    node_side = NodeSide::Start(ServedType(), *step, env).release();
    return absl::OkStatus();
  });
}

int mpi_p_slurmstepd_task(const MpiTaskInfo* task, char*** env) {
  return EntryPoint(
      [&] { return node_side == nullptr ? absl::OkStatus() : node_side->EnterTask(*task, env); });
}

// Each step reads mpi.conf for itself: see mpi_conf.h.
void mpi_p_conf_options(s_p_options_t** /*options*/, int* /*count*/) {}
void mpi_p_conf_set(s_p_hashtbl_t* /*table*/) {}
s_p_hashtbl_t* mpi_p_conf_get() { return nullptr; }
xlist* mpi_p_conf_get_printable() { return nullptr; }

#include "mpi_hook_table.inc"

}  // namespace wireup::slurm
