#include <syslog.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <iostream>
#include <optional>
#include <string>
#include <thread>
#include <utility>

#include "absl/strings/str_replace.h"
#include "common/file.h"
#include "common/log.h"
#include "common/mutex.h"
#include "common/status.h"
#include "common/version.h"
#include "drivers/guard/claims.h"
#include "drivers/guard/client.h"
#include "drivers/guard/service.h"
#include "drivers/job_firewall/old_records.h"
#include "slurm_plugins/guard/duty.h"

namespace wireup::guard {
namespace {

constexpr char kHelp[] = R"(Usage: wireup-guard [--syslog | --check | --remove]

The service behind Wireup's job firewall. It tells the cluster's other hosts whose a calling socket
is, and on a node it keeps strangers from the ports of jobs. It runs in the foreground as root, and
makes no rule until slurm.conf or wireup.conf asks for the guard. It follows their changes.

  --syslog       Log to syslog instead of standard error.
  --check        Print what it would do on this host, and exit.
  --remove       End the service and remove its rules, which opens the ports of running jobs.
  -h, --help     Print this text.
  -V, --version
)";

constexpr std::chrono::milliseconds kWatchPeriod(1000);
constexpr std::chrono::minutes kCheckPeriod(1);
constexpr int kLinesInMinute = 20;  // For each level.

bool use_syslog = false;

// Anyone can cause refusals, so a flood of them must not fill the log, or hide an error.
void LogSparingly(LogLevel level, const std::string& line) {
  static Mutex mutex;
  static std::array<std::pair<Time, int>, 4> budgets;
  const MutexLock lock(mutex);
  auto& [since, lines] = budgets.at(static_cast<size_t>(level));
  if (lines == 0 || Now() > since + std::chrono::minutes(1)) {
    since = Now();
    lines = 0;
  }
  if (level == LogLevel::kDebug || ++lines > kLinesInMinute) return;
  const std::string text = line + (lines == kLinesInMinute ? " (no more such for a minute)" : "");
  if (use_syslog) return syslog(level == LogLevel::kError ? LOG_ERR : LOG_INFO, "%s", text.c_str());
  std::cerr << absl::StrCat("wireup-guard: ", level == LogLevel::kError ? "error: " : "", text,
                            "\n");
}

// Steps that wait for the service give this as the cause.
int Fail(const absl::Status& status) {
  LogError(status.message());
  if (MakeRunDirectory().ok()) ReplaceFile(kFailureFile, status.message()).IgnoreError();
  return 1;
}

// Starts the program afresh once its duty differs from `current`, as Describe gives it.
[[noreturn]] void FollowChanges(const std::string& program, char** arguments, std::string stamps,
                                const std::string& current) {
  for (Time next_check = Now() + kCheckPeriod;; std::this_thread::sleep_for(kWatchPeriod)) {
    const std::string earlier = std::exchange(stamps, FileStamps(program));
    if (stamps == earlier && Now() < next_check) continue;
    next_check = Now() + kCheckPeriod;
    const absl::StatusOr<std::string> wanted = CheckWith(program);
    if (!wanted.ok() && !current.empty()) LogError("nothing changes: ", wanted.status().message());
    if (wanted.ok() && *wanted != current) execv(program.c_str(), arguments);
  }
}

int Check() {
  const auto library = wireupctl::SlurmLibrary::Load();
  if (!library.ok()) {
    LogError(library.status().message());
    return 1;
  }
  const SlurmCluster cluster(*library);
  return std::cout << Describe(ReadDuty(cluster), cluster) << std::flush ? 0 : 1;
}

int Remove() {
  const absl::Status status = EndService();
  if (status.ok()) Retire();
  if (!status.ok()) LogError(status.message());
  return status.ok() ? 0 : 1;
}

int RunService(char** arguments) {
  SetLogSink(LogSparingly);
  if (geteuid() != 0) return Fail(absl::PermissionDeniedError("only root can run the service"));
  std::signal(SIGPIPE, SIG_IGN);
  const std::string program = ResolvePath("/proc/self/exe").value_or("/proc/self/exe");
  const std::string stamps = FileStamps(program);
  if (const absl::StatusOr<std::string> checked = CheckWith(program); !checked.ok()) {
    Fail(WithContext(checked.status(), "waiting for a configuration that Slurm can read"));
    FollowChanges(program, arguments, stamps, "");
  }
  const auto library = wireupctl::SlurmLibrary::Load();
  if (!library.ok()) return Fail(library.status());
  const SlurmCluster cluster(*library);
  const std::optional<Duty> duty = ReadDuty(cluster);
  const std::string description = Describe(duty, cluster);
  const auto announce = [&] { LogInfo(absl::StrReplaceAll(description, {{"\n", " "}})); };
  if (!duty) {
    Retire();
    announce();
    FollowChanges(program, arguments, stamps, description);
  }
  return Fail(Serve(*duty, cluster, [&] {
    absl::Status status = RemoveFile(kFailureFile);
    if (duty->guards_jobs) status.Update(job_firewall::TakeOverOldJobs());
    if (!status.ok()) LogError(status.message());
    announce();
    std::thread(FollowChanges, program, arguments, stamps, description).detach();
  }));
}

int Run(int count, char** arguments) {
  const std::string option = count == 2 ? arguments[1] : "";
  use_syslog = option == "--syslog";
  if (count == 1 || use_syslog) return RunService(arguments);
  if (option == "--check") return Check();
  if (option == "--remove") return Remove();
  if (option == "-h" || option == "--help") return std::cout << kHelp << std::flush ? 0 : 1;
  if (option == "-V" || option == "--version") {
    return std::cout << "wireup-guard " << kVersion << std::endl ? 0 : 1;
  }
  LogError("wrong usage; see wireup-guard --help");
  return 2;
}

}  // namespace
}  // namespace wireup::guard

// Slurm's library and our threads may still be at work.
int main(int argc, char** argv) { _exit(wireup::guard::Run(argc, argv)); }
