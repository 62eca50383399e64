#include "slurm_plugins/switch/whole_job.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "common/hostlist.h"
#include "common/log.h"
#include "common/periodic_thread.h"
#include "common/status.h"
#include "slurm_plugins/support/plugin.h"
#include "slurm_plugins/support/step_title.h"
#include "slurm_plugins/switch/exit_gate.h"
#include "slurm_plugins/switch/task_processes.h"
// Slurm's headers come last.
#include "slurm_plugins/switch/adapter.h"

namespace wireup::slurm {
namespace {

constexpr int kSecondsToWaitForController = 120;

pid_t slurmstepd = 0;

// Why the next child of the main thread must run no program, or empty.
std::array<char, 1024> refusal = {};

// slurmstepd reports to slurmd on its standard output, and then points that at /dev/null. It has
// its title by then, and an extern step is complete.
bool HasReportedToSlurmd() {
  struct stat output = {};
  return fstat(STDOUT_FILENO, &output) == 0 && S_ISCHR(output.st_mode);
}

// Returns soon after the report, and sometimes earlier. poll ends when slurmd closes its end of the
// pipe, which may be just before /dev/null takes the pipe's place.
void WaitForReport() {
  pollfd output = {.fd = STDOUT_FILENO, .events = POLLIN};
  poll(&output, 1, /*timeout=*/50);
  if (!HasReportedToSlurmd()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

std::string ForUser(const absl::Status& status) {
  return absl::StrCat("error: ", PluginType(), " on ", NodeConfiguration()->node_name, ": ",
                      EscapeControlCharacters(status.message()));
}

absl::Status EnterJob() {
  const ScopedRoot root;
  const std::optional<StepTitle> title = ReadStepTitle();
  if (!title) {
    return HasReportedToSlurmd() ? absl::InternalError("slurmstepd's title names no job")
                                 : absl::OkStatus();
  }
  // `srun --no-allocate`, which only root and SlurmUser may use, has no job.
  if (title->is_extern || title->job_id >= MIN_NOALLOC_JOBID) return absl::OkStatus();
  return TheSwitchDriver().EnterJob(title->job_id);
}

void BeforeFork() {
  if (gettid() != slurmstepd || refusal[0] != '\0') return;
  absl::Status status = absl::InternalError("cannot enter the job");
  if (EntryPoint([&] { return status = EnterJob(); }) == SLURM_SUCCESS) return;
  (ForUser(status).substr(0, refusal.size() - 2) + "\n").copy(refusal.data(), refusal.size() - 1);
}

// Slurm drains a node whose slurmstepd fails to start a batch script. So the child goes on as
// usual, and fails only when it calls execve, by which time it has the job's standard error.
void InChild() {
  if (refusal[0] == '\0') return;
  std::array<sock_filter, 4> filter = {{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_execve, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog program = {.len = filter.size(), .filter = filter.data()};
  const auto fail = [](int /*signal*/) {
    const absl::string_view text = refusal.data();
    _exit(write(STDERR_FILENO, text.data(), text.size()) < 0 ? 2 : 1);
  };
  sigset_t trap;
  sigemptyset(&trap);
  sigaddset(&trap, SIGSYS);
  if (signal(SIGSYS, fail) == SIG_ERR || pthread_sigmask(SIG_UNBLOCK, &trap, nullptr) != 0 ||
      prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) {
    _exit(1);
  }
}

// From Slurm 25.05 an extern step forks nothing, so a thread waits for it to be complete.
void EnterJobIfExtern() {
  std::optional<StepTitle> title;
  for (bool reported = false; !reported && (!title || title->is_extern);) {
    WaitForReport();
    reported = HasReportedToSlurmd();
    title = ReadStepTitle();
  }
  if (!title || !title->is_extern) return;
  const absl::Status status = TheSwitchDriver().EnterJob(title->job_id);
  if (status.ok()) return;
  LogError(status.message());
  // The job's first step fails too, with the cause in its output. Let it.
  std::this_thread::sleep_for(std::chrono::seconds(3));
  NotifyJob(title->job_id, ForUser(status));
  SignalStep(StepId(title->job_id), SIGKILL);
}

using JobRecords = std::unique_ptr<job_info_msg_t, decltype(&slurm_free_job_info_msg)>;

absl::StatusOr<JobRecords> LoadRecords(uint32_t job_id) {
  const auto deadline =
      std::chrono::steady_clock::now() + std::chrono::seconds(kSecondsToWaitForController);
  for (;; std::this_thread::sleep_for(std::chrono::seconds(1))) {
    const ExitGate::Pass pass(TheExitGate());
    job_info_msg_t* reply = nullptr;
    if (LoadJob(&reply, job_id, SHOW_ALL | SHOW_LOCAL) == SLURM_SUCCESS && reply != nullptr) {
      return JobRecords(reply, slurm_free_job_info_msg);
    }
    const int cause = errno;
    if (cause == ESLURM_INVALID_JOB_ID || std::chrono::steady_clock::now() > deadline) {
      return absl::UnknownError(
          absl::StrCat("cannot ask slurmctld about job ", job_id, ": ", slurm_strerror(cause)));
    }
  }
}

}  // namespace

absl::Status ServeWholeJob() {
  if (slurmstepd != 0) return absl::OkStatus();
  slurmstepd = getpid();
  if (const int error = pthread_atfork(BeforeFork, nullptr, InChild); error != 0) {
    return absl::ErrnoToStatus(error, "cannot install fork handlers");
  }
  StartBackgroundThread(EnterJobIfExtern).detach();
  return absl::OkStatus();
}

absl::StatusOr<JobDescription> DescribeJob(uint32_t job_id) {
  ASSIGN_OR_RETURN(const JobRecords records, LoadRecords(job_id));
  JobDescription job = {.leader_job_id = job_id};
  std::string nodes;
  // The id of a job array or a heterogeneous job brings the records of all its parts.
  for (const job_info_t& part : absl::MakeConstSpan(records->job_array, records->record_count)) {
    if (JobIdOf(part) != job_id && part.het_job_id != job_id) continue;
    if (part.het_job_id != 0 && part.het_job_id != job_id) return DescribeJob(part.het_job_id);
    job.uid = part.user_id;
    absl::StrAppend(&nodes, absl::NullSafeStringView(part.nodes), ",");
    if (part.network != nullptr) job.networks.emplace_back(part.network);
    job.is_batch |= part.batch_flag != 0;
  }
  ASSIGN_OR_RETURN(job.nodes, ExpandHostlist(nodes));
  UniqHosts(job.nodes);
  if (job.nodes.empty()) return absl::NotFoundError(absl::StrCat("job ", job_id, " has ended"));
  return job;
}

std::string AddressText(const sockaddr_storage& address) {
  std::array<char, NI_MAXHOST> text = {};
  if (getnameinfo(reinterpret_cast<const sockaddr*>(&address), sizeof(address), text.data(),
                  text.size(), nullptr, 0, NI_NUMERICHOST) != 0) {
    return "";
  }
  const absl::string_view numbers = text.data();
  return std::string(absl::StrContains(numbers, '.') ? absl::StripPrefix(numbers, "::ffff:")
                                                     : numbers);
}

}  // namespace wireup::slurm
