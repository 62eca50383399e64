// clang-format off
#include <dlfcn.h>

#include "common/clock.h"
#include "slurm_plugins/switch/waiting_sruns.h"
// clang-format on

namespace wireup::slurm {
namespace {

// By then any srun has asked again, from another port.
constexpr absl::Duration kLongestWait = absl::Seconds(310);

// Each costs slurmctld a request, and most of a long queue would only be told to wait again.
constexpr int kMaxWoken = 16;

}  // namespace

void WaitingSruns::Add(const step_record_t& step) {
  ForgetExpired();
  if (step.host == nullptr || step.port == 0) return;
  sruns_.push_back({.job_id = step.step_id.job_id,
                    .step_id = step.step_id.step_id,
                    .host = step.host,
                    .port = step.port,
                    .protocol_version = step.start_protocol_ver,
                    .since = Clock::Real().Monotonic()});
}

void WaitingSruns::WakeSome() {
  ForgetExpired();
  if (sruns_.empty()) return;
  // The header that declares it moves between releases.
  const auto signal_srun =
      reinterpret_cast<void (*)(step_record_t*, uint16_t)>(dlsym(RTLD_DEFAULT, "srun_step_signal"));
  if (signal_srun == nullptr) return;
  for (int woken = 0; woken < kMaxWoken && !sruns_.empty(); sruns_.pop_front()) {
    Srun& srun = sruns_.front();
    step_record_t step = {};
    step.job_ptr = find_job_record(srun.job_id);
    if (step.job_ptr == nullptr || !IS_JOB_RUNNING(step.job_ptr)) continue;
    step.step_id.job_id = srun.job_id;
    step.step_id.step_id = srun.step_id;
    step.step_id.step_het_comp = NO_VAL;
    step.host = srun.host.data();
    step.port = srun.port;
    step.start_protocol_ver = srun.protocol_version;
    signal_srun(&step, 0);
    ++woken;
  }
}

void WaitingSruns::ForgetExpired() {
  const absl::Duration oldest = Clock::Real().Monotonic() - kLongestWait;
  while (!sruns_.empty() && sruns_.front().since < oldest) sruns_.pop_front();
}

}  // namespace wireup::slurm
