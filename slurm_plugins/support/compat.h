// Slurm's private headers, and all that differs between its releases except for the hooks.
// Include this last: Slurm defines macros with common names. Thread-safe.

#ifndef WIREUP_SLURM_PLUGINS_SUPPORT_COMPAT_H_
#define WIREUP_SLURM_PLUGINS_SUPPORT_COMPAT_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "slurm_plugins/support/slurm_api.h"

#define WIREUP_SLURM_SINCE(major, minor) \
  (SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(major, minor, 0))

// From 23.11 Slurm has a member of this name.
#ifdef __clang__
#pragma clang diagnostic ignored "-Wkeyword-macro"
#endif
#define operator operator_
extern "C" {
// clang-format off
#include "src/api/step_launch.h"
#include "src/common/assoc_mgr.h"
#include "src/common/slurm_protocol_api.h"
#include "src/common/stepd_api.h"
#include "src/common/xstring.h"
#include "src/slurmctld/slurmctld.h"
#include "src/slurmd/slurmd/slurmd.h"
#include "src/slurmd/slurmstepd/slurmstepd_job.h"
#if WIREUP_SLURM_SINCE(23, 2)
#include "src/interfaces/acct_gather.h"
#include "src/interfaces/auth.h"
#include "src/interfaces/gres.h"
#include "src/interfaces/mpi.h"
#include "src/interfaces/proctrack.h"
#include "src/interfaces/switch.h"
#else
#include "src/common/gres.h"
#include "src/common/slurm_acct_gather.h"
#include "src/common/slurm_auth.h"
#include "src/common/slurm_mpi.h"
#include "src/slurmd/common/proctrack.h"
#endif
#if WIREUP_SLURM_SINCE(24, 5)
#include "src/common/port_mgr.h"
#endif
// clang-format on
}
#undef operator

// Only some of Slurm's daemons define these. Other programs must still be able to load us, even
// with LD_BIND_NOW in their user's environment.
#pragma weak assoc_mgr_wckey_list
#pragma weak conf
#pragma weak find_job_record
#pragma weak proctrack_forked
#pragma weak proctrack_g_add
#pragma weak proctrack_g_create
#pragma weak proctrack_g_destroy
#pragma weak proctrack_g_signal

namespace wireup::slurm {

// slurmd's configuration, in slurmd and slurmstepd. Null in any other program.
inline const slurmd_conf_t* NodeConfiguration() { return &conf == nullptr ? nullptr : conf; }

#if WIREUP_SLURM_SINCE(23, 2)
using MpiStepInfo = mpi_step_info_t;
using MpiTaskInfo = mpi_task_info_t;
inline constexpr size_t kMpiStepInfoOffset = offsetof(step_launch_state, mpi_step);
#else
using MpiStepInfo = mpi_plugin_client_info_t;
using MpiTaskInfo = mpi_plugin_task_info_t;
inline constexpr size_t kMpiStepInfoOffset = offsetof(step_launch_state, mpi_info);
#endif

// The error number by which a switch plugin tells srun to wait and ask again. 0 if there is none.
#if WIREUP_SLURM_SINCE(25, 11)
inline constexpr int kInterconnectBusy = 0;
#else
inline constexpr int kInterconnectBusy = ESLURM_INTERCONNECT_BUSY;
#endif

// Slurm's id for a step that is known by its numbers alone.
inline slurm_step_id_t StepId(uint32_t job_id, uint32_t step_id = NO_VAL) {
  slurm_step_id_t id = {};
  id.job_id = job_id;
  id.step_het_comp = NO_VAL;
  id.step_id = step_id;
  return id;
}

// Has slurmctld send `signal` to the step on all of its nodes.
inline void SignalStep(slurm_step_id_t step, uint16_t signal) {
#if WIREUP_SLURM_SINCE(25, 11)
  step.step_het_comp = NO_VAL;
  slurm_kill_job_step(&step, signal, /*flags=*/0);
#elif WIREUP_SLURM_SINCE(23, 11)
  slurm_kill_job_step(step.job_id, step.step_id, signal, /*flags=*/0);
#else
  slurm_kill_job_step(step.job_id, step.step_id, signal);
#endif
}

inline int LoadJob(job_info_msg_t** reply, uint32_t job_id, uint16_t flags,
                   decltype(slurm_load_job)& load = slurm_load_job) {
#if WIREUP_SLURM_SINCE(26, 5)
  return load(reply, StepId(job_id), flags);
#else
  return load(reply, job_id, flags);
#endif
}

inline int LookUpAllocation(resource_allocation_response_msg_t** reply, uint32_t job_id) {
#if WIREUP_SLURM_SINCE(26, 5)
  return slurm_allocation_lookup(StepId(job_id), reply);
#else
  return slurm_allocation_lookup(job_id, reply);
#endif
}

// `load` is slurm_get_job_steps. NO_VAL stands for all steps.
inline int LoadSteps(decltype(slurm_get_job_steps)& load, uint32_t job_id,
                     job_step_info_response_msg_t** reply, uint32_t step_id = NO_VAL) {
#if WIREUP_SLURM_SINCE(25, 11)
  slurm_step_id_t id = StepId(job_id, step_id);
  return load(&id, reply, SHOW_ALL);
#else
  return load(/*update_time=*/0, job_id, step_id, reply, SHOW_ALL);
#endif
}

// Shows a line of text to the job's user.
inline void NotifyJob(uint32_t job_id, std::string text) {
#if WIREUP_SLURM_SINCE(26, 5)
  slurm_notify_job(StepId(job_id), text.data());
#else
  slurm_notify_job(job_id, text.data());
#endif
}

inline uint32_t JobIdOf(const job_info_t& job) {
#if WIREUP_SLURM_SINCE(25, 11)
  return job.step_id.job_id;
#else
  return job.job_id;
#endif
}

// The switch plugin's data for the step, or null.
inline const void* SwitchDataOf(const stepd_step_rec_t& step) {
#if WIREUP_SLURM_SINCE(24, 5)
  const dynamic_plugin_data_t* holder = step.switch_step;
#else
  const dynamic_plugin_data_t* holder = step.switch_job;
#endif
  return holder == nullptr ? nullptr : holder->data;
}

// The hostlist of the step's whole job, as slurmctld signed it.
inline std::string JobNodesOf(const stepd_step_rec_t& step) {
#if WIREUP_SLURM_SINCE(23, 11)
  return step.node_list == nullptr ? "" : step.node_list;
#else
  if (step.msg == nullptr || step.msg->cred == nullptr) return "";
  const slurm_cred_arg_t* credential = slurm_cred_get_args(step.msg->cred);
  const char* list = credential == nullptr ? nullptr : credential->job_hostlist;
  std::string nodes = list == nullptr ? "" : list;
  slurm_cred_unlock_args(step.msg->cred);
  return nodes;
#endif
}

// It has no body yet.
inline slurm_msg_t MessageTo(const srun_info_t& srun, slurm_msg_type_t type) {
  slurm_msg_t message;
  slurm_msg_t_init(&message);
  slurm_msg_set_r_uid(&message, srun.uid);
#if WIREUP_SLURM_SINCE(25, 5)
  message.tls_cert = srun.tls_cert;
#endif
  message.address = srun.resp_addr;
  message.protocol_version = srun.protocol_version;
  message.msg_type = type;
  return message;
}

// Shows a line of text at the terminal of the step's srun.
inline void SendToSrun(const stepd_step_rec_t& step, std::string text) {
  const auto* srun = static_cast<const srun_info_t*>(list_peek(step.sruns));
  if (srun == nullptr) return;
#if WIREUP_SLURM_SINCE(25, 11)
  srun_user_msg_t body = {.step_id = step.step_id, .msg = text.data()};
#else
  srun_user_msg_t body = {.job_id = step.step_id.job_id, .msg = text.data()};
#endif
  slurm_msg_t message = MessageTo(*srun, SRUN_USER_MSG);
  message.data = &body;
  slurm_send_only_node_msg(&message);
}

// Where a step's record keeps its srun's TLS certificate. Null before Slurm had TLS.
template <typename StepRecord>
auto* CertificateOf([[maybe_unused]] StepRecord& step) {
#if WIREUP_SLURM_SINCE(25, 5)
  return &step.alloc_tls_cert;
#else
  return static_cast<char**>(nullptr);
#endif
}

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_SUPPORT_COMPAT_H_
