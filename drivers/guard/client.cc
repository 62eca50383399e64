#include "drivers/guard/client.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>
#include <utility>

#include "common/file.h"
#include "common/periodic_thread.h"
#include "common/spawn.h"
#include "common/status.h"
#include "drivers/guard/claims.h"

namespace wireup::guard {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr char kProgram[] = "wireup-guard";
constexpr seconds kWaitAtStart(5);
constexpr seconds kWaitForRestart(8);  // Less than srun waits for a launch.
constexpr int kFailuresBeforeDrain = 3;
constexpr size_t kMaxCauseBytes = 4096;
constexpr timeval kWaitForOutcome = {.tv_sec = 60};

// With F_OFD_SETLKW it waits until the service has ended.
bool IsGuarding(int command = F_OFD_GETLK) {
  const UniqueFd file(open(kGuardingFile, O_RDONLY | O_CLOEXEC));
  struct flock lock = {.l_type = F_RDLCK};
  return fcntl(file.get(), command, &lock) == 0 && lock.l_type == F_WRLCK;
}

std::string DoesNotRun(const std::string& cause) {
  return absl::StrCat(kProgram, " does not run: ", cause);
}

absl::Status WaitFor(seconds patience) {
  for (const Time end = Now() + patience; !IsGuarding();
       std::this_thread::sleep_for(milliseconds(5))) {
    if (Now() < end) continue;
    return absl::UnavailableError(
        DoesNotRun(ReadFile(kFailureFile, kMaxCauseBytes).value_or("see the system's log")));
  }
  return absl::OkStatus();
}

// The one that was installed with this plugin, or else one on PATH.
std::string FindProgram() {
  Dl_info plugin = {};
  dladdr(kProgram, &plugin);
  const std::string beside = absl::StrCat(
      ParentDirectory(ResolvePath(plugin.dli_fname).value_or("/")), "/../../bin/", kProgram);
  return ResolvePath(beside).value_or(kProgram);
}

// Returns when it has ended.
void RunService(const std::string& program) {
  const UniqueFd null(open("/dev/null", O_RDWR | O_CLOEXEC));
  const absl::StatusOr<pid_t> pid =
      Spawn({program, {program, "--syslog"}, OwnEnvironment()},
            {.descriptors = {{null.get(), 0}, {null.get(), 1}, {null.get(), 2}},
             .only_these_descriptors = true,
             .own_session = true});
  if (pid.ok()) waitpid(*pid, nullptr, 0);
  if (!pid.ok()) ReplaceFile(kFailureFile, pid.status().message()).IgnoreError();
}

// It logs nothing, since slurmd may be exiting. The pause lets systemd be the one to restart it.
[[noreturn]] void Supervise(const std::function<void(const std::string&)>& drain_node) {
  const std::string program = FindProgram();
  for (int failures = 0;; std::this_thread::sleep_for(seconds(1))) {
    if (IsGuarding()) {
      failures = 0;
      IsGuarding(F_OFD_SETLKW);
      continue;
    }
    RunService(program);
    const absl::StatusOr<std::string> cause = ReadFile(kFailureFile, kMaxCauseBytes);
    failures = cause.ok() ? failures + 1 : 0;
    if (cause.ok() && failures % kFailuresBeforeDrain == 0) drain_node(DoesNotRun(*cause));
  }
}

}  // namespace

absl::Status KeepServiceRunning(const std::string& node_name,
                                std::function<void(const std::string& cause)> drain_node) {
  RETURN_IF_ERROR(MakeRunDirectory());
  if (access(kNodeFile, F_OK) != 0) RETURN_IF_ERROR(ReplaceFile(kNodeFile, node_name));
  static std::atomic_flag started;
  if (started.test_and_set()) return absl::OkStatus();
  StartBackgroundThread([drain = std::move(drain_node)] { Supervise(drain); }).detach();
  return WaitFor(kWaitAtStart);
}

absl::Status WaitUntilGuarding() { return WaitFor(kWaitForRestart); }

absl::StatusOr<proto::Outcome> SendCommand(proto::Command::Kind kind) {
  proto::Command command;
  command.set_kind(kind);
  const UniqueFd service(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  setsockopt(service.get(), SOL_SOCKET, SO_RCVTIMEO, &kWaitForOutcome, sizeof(kWaitForOutcome));
  if (connect(service.get(), reinterpret_cast<const sockaddr*>(&kCommandSocket),
              sizeof(kCommandSocket)) != 0) {
    if (errno == EACCES) return absl::PermissionDeniedError("only root can ask wireup-guard");
    return absl::NotFoundError("wireup-guard does not run on this host");
  }
  const std::string request = command.SerializeAsString();
  const ssize_t size =
      send(service.get(), request.data(), request.size(), MSG_NOSIGNAL) < 0
          ? -1
          : TEMP_FAILURE_RETRY(recv(service.get(), nullptr, 0, MSG_PEEK | MSG_TRUNC));
  std::string bytes(std::max<ssize_t>(size, 0), '\0');
  proto::Outcome outcome;
  if (size <= 0 || recv(service.get(), bytes.data(), bytes.size(), 0) != size ||
      !outcome.ParseFromString(bytes)) {
    return absl::UnavailableError("wireup-guard does not answer");
  }
  return outcome;
}

// A service that starts after the file has been written reads it unasked.
absl::Status MakeClaim(const std::string& name, const proto::Claim& claim) {
  RETURN_IF_ERROR(WaitUntilGuarding());
  RETURN_IF_ERROR(WriteClaim(name, claim));
  return SendCommand(proto::Command::READ_CLAIMS).ok() ? absl::OkStatus() : WaitUntilGuarding();
}

absl::Status WithdrawClaim(const std::string& name) {
  RETURN_IF_ERROR(RemoveClaim(name));
  SendCommand(proto::Command::READ_CLAIMS).IgnoreError();
  return absl::OkStatus();
}

}  // namespace wireup::guard
