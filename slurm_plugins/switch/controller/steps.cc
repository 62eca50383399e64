// What the switch plugin does in slurmctld.

#include "common/log.h"
#include "common/status.h"
#include "slurm_plugins/support/plugin.h"
// Slurm's headers come last.
#include "slurm_plugins/switch/adapter.h"
#include "slurm_plugins/switch/controller/waiting_sruns.h"
#include "slurm_plugins/switch/records.h"

namespace wireup::slurm {
namespace {

WaitingSruns& TheWaitingSruns() {
  static auto* const sruns = new WaitingSruns;
  return *sruns;
}

}  // namespace

int StartController(bool recover) {
  return EntryPoint([&] {
    const SwitchHost host = DescribeHost();
    LogInfo(host.settings.Summary());
    return TheLedger().Start(TheSwitchDriver(), host, recover);
  });
}

int ReconfigureController() {
  return EntryPoint([] {
    if (!running_in_slurmctld()) return absl::OkStatus();
    // Returning an error would end slurmctld.
    const absl::Status status = TheLedger().Reconfigure(DescribeHost());
    if (!status.ok()) LogError("the previous configuration stays: ", status.message());
    return absl::OkStatus();
  });
}

int SaveController() {
  return EntryPoint([] { return TheLedger().Save(); });
}

int AllocateStep(PackedJobInfo* info, const slurm_step_layout_t* layout,
                 const step_record_t* step) {
  bool waits = false;
  const int result = EntryPoint([&] {
    // `srun --no-allocate` has no record.
    if (info == nullptr || layout == nullptr || step == nullptr) return absl::OkStatus();
    if (!TheSwitchDriver().AllocatesInController()) {
      info->bytes = TheSwitchDriver().JobInfoFor(absl::NullSafeStringView(step->network));
      return absl::OkStatus();
    }
    if (!running_in_slurmctld()) {
      info->bytes = EncodeRefusal(
          "this job started with a step manager before the switch plugin was turned on, and only "
          "slurmctld can share out the network: submit the job again");
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(const StepRequest request, DescribeRequest(*layout, *step));
    const absl::Status busy = TheLedger().Allocate(request, *info);
    if (busy.ok()) return busy;
    waits = kInterconnectBusy != 0;
    LogInfo("a step of job ", request.job_id,
            waits ? " must wait: " : " is refused: ", busy.message());
    if (waits) {
      TheWaitingSruns().Add(*step);
    } else {
      info->bytes = EncodeRefusal(absl::StrCat(
          busy.message(), ". This Slurm cannot make a step wait for the network: run it again"));
    }
    return absl::OkStatus();
  });
  errno = waits ? kInterconnectBusy : 0;
  return waits ? SLURM_ERROR : result;
}

int RecoverStep(const PackedJobInfo* info) {
  return EntryPoint([&] {
    if (info != nullptr) TheLedger().OnConfirmed(*info);
    return absl::OkStatus();
  });
}

void OnJobComplete(uint32_t job_id) {
  EntryPoint([&] {
    TheWaitingSruns().WakeJob(job_id);
    TheWaitingSruns().WakeSome();
    return absl::OkStatus();
  });
}

int switch_p_job_step_complete(PackedJobInfo* info, char* /*nodes*/) {
  return EntryPoint([&] {
    // Slurm also calls this for a step that was told to wait, which has no bytes.
    if (info == nullptr || info->bytes.empty()) return absl::OkStatus();
    const absl::Status status = TheLedger().Release(*info);
    TheWaitingSruns().WakeSome();
    return status;
  });
}

}  // namespace wireup::slurm
