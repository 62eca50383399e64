#include <algorithm>
#include <string>
#include <vector>

#include "common/clock.h"
#include "common/hostlist.h"
#include "common/net/address.h"
#include "common/status.h"
#include "slurm_plugins/container/srun_relay.h"
#include "slurm_plugins/support/plugin.h"
// Slurm's headers come last.
#include "slurm_plugins/container/srun_outputs.h"
#include "slurm_plugins/container/step_files.h"

namespace wireup::slurm {
namespace {

constexpr size_t kTreeWidth = 16;
// A step waits for a daemon that is down, for as long as slurmctld does by default.
constexpr absl::Duration kRestartTimeout = absl::Minutes(5);
constexpr absl::Duration kFirstPause = absl::Milliseconds(100);
constexpr absl::Duration kLastPause = absl::Seconds(2);

absl::StatusOr<SrunQuestion> QuestionOf(const stepd_step_rec_t& step, const srun_info_t& srun) {
  SrunQuestion question;
  question.set_job_id(step.step_id.job_id);
  question.set_step_id(step.step_id.step_id);
  question.set_uid(step.uid);
  question.set_append(step.open_mode == OPEN_MODE_APPEND ||
                      (step.open_mode != OPEN_MODE_TRUNCATE && slurm_conf.job_file_append != 0));
  if (const auto address =
          net::IpAddress::FromSocketAddress(reinterpret_cast<const sockaddr*>(&srun.resp_addr))) {
    question.set_srun_address(std::string(address->bytes()));
  }
  question.set_srun_port(slurm_get_port(const_cast<slurm_addr_t*>(&srun.resp_addr)));
  // srun has this from the task that started it, and passes it on even with --export=NONE.
  question.set_srun_node(GetEnv(step.env, "SLURMD_NODENAME").value_or(""));
  question.set_slurm_protocol(srun.protocol_version);

  ASSIGN_OR_RETURN(const std::vector<std::string> nodes,
                   ExpandHostlist(absl::NullSafeStringView(step.msg->complete_nodelist)));
  // The first node asks its own slurmd, which remembers where sruns run.
  size_t index = step.nodeid;
  do {
    index = index == 0 ? 0 : (index - 1) / kTreeWidth;
    question.add_relays(nodes.at(index));
  } while (index > 0);
  return question;
}

bool IsThere(const srun_info_t& srun) {
  slurm_msg_t ping = MessageTo(srun, SRUN_PING);
  int error = SLURM_SUCCESS;
  return slurm_send_recv_rc_msg_only_one(&ping, &error, /*timeout=*/0) == SLURM_SUCCESS;
}

Notice AwaitAnswer(ContainerDriver& driver, const stepd_step_rec_t& step, const srun_info_t& srun) {
  ASSIGN_OR_RETURN(const SrunQuestion question, QuestionOf(step, srun));
  // slurmctld knows nothing of such a step, and may be down.
  if ((step.flags & LAUNCH_NO_ALLOC) != 0 && question.srun_node().empty()) return "";
  Clock& clock = Clock::Real();
  const absl::Duration deadline = clock.Monotonic() + kRestartTimeout;
  for (absl::Duration pause = kFirstPause;; pause = std::min(2 * pause, kLastPause)) {
    Notice notice = AnswerOrPassOn(driver, question);
    // Slurm cannot yet signal this step, so srun's end is the only sign that it was cancelled.
    if (notice.ok() || clock.Monotonic() >= deadline || !IsThere(srun)) return notice;
    clock.Sleep(pause);
  }
}

}  // namespace

absl::Status KeepSrunsOutputs(ContainerDriver& driver, const stepd_step_rec_t& step) {
  const auto* srun = static_cast<srun_info_t*>(list_peek(step.sruns));
  if (step.batch || srun == nullptr) return absl::OkStatus();
  const Notice notice = AwaitAnswer(driver, step, *srun);
  const absl::Status status = WithContext(notice.status(), "cannot keep srun's --output");
  if (!status.ok() || step.nodeid == 0)
    TellUser(step, notice.value_or(std::string(status.message())));
  return status;
}

}  // namespace wireup::slurm
