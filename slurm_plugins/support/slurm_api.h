// The headers of Slurm's that every plugin needs and every supported release has.
// Include this last: Slurm defines macros with common names.

#ifndef WIREUP_SLURM_PLUGINS_SUPPORT_SLURM_API_H_
#define WIREUP_SLURM_PLUGINS_SUPPORT_SLURM_API_H_

extern "C" {
// clang-format off
#include "config.h"
#include "slurm/slurm.h"
#include "slurm/slurm_errno.h"
#include "src/common/env.h"
#include "src/common/log.h"
#include "src/common/pack.h"
#include "src/common/read_config.h"
#include "src/common/run_in_daemon.h"
#include "src/common/xmalloc.h"
// clang-format on
}

#endif  // WIREUP_SLURM_PLUGINS_SUPPORT_SLURM_API_H_
