#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/periodic_thread.h"
#include "common/proc.h"
#include "common/status.h"
#include "slurm_plugins/support/plugin.h"
// Slurm's headers come last.
#include "slurm_plugins/container/srun_node.h"
#include "slurm_plugins/container/srun_outputs.h"
#include "slurm_plugins/container/step_files.h"

namespace wireup::slurm {
namespace {

constexpr char kServerName[] = "cncu.socket";
constexpr absl::Duration kAnswerTimeout = absl::Seconds(20);
// A step waits for a daemon that is down, for as long as slurmctld does by default.
constexpr absl::Duration kRestartTimeout = absl::Minutes(5);
constexpr absl::Duration kRetryPause = absl::Milliseconds(250);

struct Request {
  uid_t uid = 0;
  uint32_t port = 0;  // One on which the step's srun listens.
  bool append = false;
};

std::vector<pid_t> Sruns() {
  std::vector<pid_t> sruns = ListProcesses().value_or(std::vector<pid_t>());
  std::erase_if(sruns, [](pid_t pid) { return !absl::StrContains(ProgramOf(pid), "/srun"); });
  return sruns;
}

using OpenFiles = std::map<std::string, std::string>;

// srun opens its outputs to append, whatever --open-mode says.
OpenFiles OutputsOf(pid_t srun) {
  OpenFiles files = OpenFilesOf(srun);
  std::erase_if(files, [srun](const auto& file) {
    const auto& [fd, path] = file;
    return fd == "1" || fd == "2" || !path.starts_with('/') ||
           (LeadingNumber(EntryOf(ReadProcFile(srun, "fdinfo/" + fd), "flags:"), 8) &
            (O_ACCMODE | O_APPEND)) != (O_WRONLY | O_APPEND);
  });
  return files;
}

// A shell's redirection is the job's own file. It is open also in the child that srun forks before
// it opens any.
std::set<std::string> NotInherited(const OpenFiles& files, pid_t srun,
                                   const std::vector<pid_t>& sruns) {
  const auto child = std::ranges::find_if(sruns, [srun](pid_t other) {
    return std::cmp_equal(LeadingNumber(EntryOf(ReadProcFile(other, "status"), "PPid:")), srun);
  });
  OpenFiles inherited = child == sruns.end() ? OpenFiles() : OpenFilesOf(*child);
  std::set<std::string> paths;
  for (const auto& [fd, path] : files) {
    if (inherited[fd] != path) paths.insert(path);
  }
  return paths;
}

// On srun's node. Returns what the user must be told.
std::string Serve(ContainerDriver& driver, const Request& request) {
  std::optional<PortSockets> sockets;  // Slow to find, and seldom needed.
  const std::vector<pid_t> sruns = Sruns();
  for (const pid_t srun : sruns) {
    const OpenFiles outputs = OutputsOf(srun);
    if (outputs.empty()) continue;
    if (!sockets.has_value()) sockets = SocketsAtPort(getpid(), request.port);
    if (HoldsAny(srun, sockets->listeners)) {
      return NoticeOf(driver.KeepOpenOutputs(
          {srun, request.uid, NotInherited(outputs, srun, sruns), request.append}));
    }
  }
  return "";
}

// A request is "UID PORT APPEND ADDRESS MAILBOX". The answer is a line, which may be blank.
absl::Status Answer(ContainerDriver& driver, const std::string& message) {
  const std::vector<std::string> words = absl::StrSplit(message, ' ');
  Request request;
  if (words.size() < 5 || !absl::SimpleAtoi(words[0], &request.uid) ||
      !absl::SimpleAtoi(words[1], &request.port) || !absl::SimpleAtob(words[2], &request.append)) {
    return absl::InvalidArgumentError(absl::StrCat("an unknown request: ", message));
  }
  return Post(words[3], words[4], Serve(driver, request) + "\n");
}

// Returns what the user must be told. NotFound if srun runs on no node that has this plugin.
absl::StatusOr<std::string> AskSrunsNode(ContainerDriver& driver, const stepd_step_rec_t& step,
                                         const srun_info_t& srun) {
  const Request request = {
      .uid = step.uid,
      .port = slurm_get_port(const_cast<slurm_addr_t*>(&srun.resp_addr)),
      .append = step.open_mode == OPEN_MODE_APPEND ||
                (step.open_mode != OPEN_MODE_TRUNCATE && slurm_conf.job_file_append != 0)};
  ASSIGN_OR_RETURN(const NodeLocation theirs, FindSrunsNode(step));
  if (theirs.name == conf->node_name) return Serve(driver, request);
  ASSIGN_OR_RETURN(const NodeLocation ours, FindNode(conf->node_name));
  const std::string name = absl::StrCat("cncu.", getpid());
  ASSIGN_OR_RETURN(const Mailbox mailbox, Mailbox::Open(name));
  const absl::Cleanup remove = [&] { unlink(mailbox.path().c_str()); };
  const std::string message =
      absl::StrCat(request.uid, " ", request.port, request.append ? " 1 " : " 0 ",
                   AddressOf(ours.address, srun.protocol_version), " ", name);
  RETURN_IF_ERROR(WithContext(
      Post(AddressOf(theirs.address, srun.protocol_version), kServerName, message), theirs.name));
  ASSIGN_OR_RETURN(const std::string answer, mailbox.Receive(kAnswerTimeout));
  return std::string(absl::StripTrailingAsciiWhitespace(answer));
}

}  // namespace

absl::Status KeepSrunsOutputs(ContainerDriver& driver, const stepd_step_rec_t& step) {
  const auto* srun = static_cast<srun_info_t*>(list_peek(step.sruns));
  if (step.batch || srun == nullptr || step.nodeid != 0) return absl::OkStatus();
  Clock& clock = Clock::Real();
  const absl::Duration deadline = clock.Monotonic() + kRestartTimeout;
  absl::StatusOr<std::string> notice = AskSrunsNode(driver, step, *srun);
  while (!notice.ok() && !absl::IsNotFound(notice.status())) {
    if (clock.Monotonic() >= deadline) {
      const absl::Status failure = WithContext(notice.status(), "cannot keep srun's --output");
      TellUser(step, std::string(failure.message()));
      return failure;
    }
    clock.Sleep(kRetryPause);
    notice = AskSrunsNode(driver, step, *srun);
  }
  TellUser(step, notice.value_or(""));
  return absl::OkStatus();
}

SrunOutputServer::SrunOutputServer(ContainerDriver& driver) : mailbox_(Mailbox::Open(kServerName)) {
  if (!mailbox_.ok()) {
    LogError(mailbox_.status().message());
    return;
  }
  thread_ = StartBackgroundThread([this, &driver] {
    while (true) {
      const absl::StatusOr<std::string> message = mailbox_->Receive(absl::InfiniteDuration());
      if (absl::IsCancelled(message.status())) return;
      if (!message.ok()) {
        LogError(message.status().message());
        Clock::Real().Sleep(kRetryPause);
        continue;
      }
      // A user's path may lead to a file server that hangs.
      StartBackgroundThread([&driver, text = *message] {
        EntryPoint([&] { return Answer(driver, text); });
      }).detach();
    }
  });
}

SrunOutputServer::~SrunOutputServer() {
  if (!thread_.joinable()) return;
  mailbox_->Shut();
  thread_.join();
}

}  // namespace wireup::slurm
