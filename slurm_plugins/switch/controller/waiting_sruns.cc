#include <dlfcn.h>

#include "common/clock.h"
// Slurm's headers come last.
#include "slurm_plugins/switch/controller/waiting_sruns.h"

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
  char* const* certificate = CertificateOf(step);
  sruns_.push_back(
      {.step_id = step.step_id,
       .host = step.host,
       .certificate = certificate != nullptr && *certificate != nullptr ? *certificate : "",
       .port = step.port,
       .protocol_version = step.start_protocol_ver,
       .since = Clock::Real().Monotonic()});
}

void WaitingSruns::WakeSome() {
  ForgetExpired();
  for (int woken = 0; woken < kMaxWoken && !sruns_.empty(); sruns_.pop_front()) {
    job_record_t* job = find_job_record(sruns_.front().step_id.job_id);
    if (job == nullptr) continue;
    Wake(sruns_.front(), *job);
    ++woken;
  }
}

void WaitingSruns::WakeJob(uint32_t job_id) {
  std::erase_if(sruns_, [job_id](const Srun& srun) {
    if (srun.step_id.job_id != job_id) return false;
    if (job_record_t* job = find_job_record(job_id)) Wake(srun, *job);
    return true;
  });
}

void WaitingSruns::Wake(Srun srun, job_record_t& job) {
  // The header that declares it moves between releases.
  const auto signal_srun =
      reinterpret_cast<void (*)(step_record_t*, uint16_t)>(dlsym(RTLD_DEFAULT, "srun_step_signal"));
  if (signal_srun == nullptr) return;
  step_record_t step = {};
  step.job_ptr = &job;
  step.step_id = srun.step_id;
  step.host = srun.host.data();
  step.port = srun.port;
  step.start_protocol_ver = srun.protocol_version;
  if (!srun.certificate.empty()) *CertificateOf(step) = srun.certificate.data();
  signal_srun(&step, 0);
}

void WaitingSruns::ForgetExpired() {
  const absl::Duration oldest = Clock::Real().Monotonic() - kLongestWait;
  while (!sruns_.empty() && sruns_.front().since < oldest) sruns_.pop_front();
}

}  // namespace wireup::slurm
