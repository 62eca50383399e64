// Slurm's headers for the records of slurmctld and slurmstepd. Include this last.

#ifndef WIREUP_SLURM_PLUGINS_SWITCH_SLURM_DAEMONS_H_
#define WIREUP_SLURM_PLUGINS_SWITCH_SLURM_DAEMONS_H_

#include "slurm_plugins/support/slurm_api.h"

// Slurm 24.11 has a member of this name.
#ifdef __clang__
#pragma clang diagnostic ignored "-Wkeyword-macro"
#endif
#define operator operator_  // NOLINT(readability-identifier-naming)
extern "C" {
// clang-format off
#include "src/common/run_in_daemon.h"
#include "src/common/slurm_protocol_api.h"
#include "src/slurmctld/slurmctld.h"
#include "src/slurmd/slurmd/slurmd.h"
#include "src/slurmd/slurmstepd/slurmstepd_job.h"
// clang-format on
}
#undef operator

#endif  // WIREUP_SLURM_PLUGINS_SWITCH_SLURM_DAEMONS_H_
