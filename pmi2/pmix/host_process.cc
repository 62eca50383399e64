#include "pmi2/pmix/host_process.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "common/pidfd.h"
#include "common/spawn.h"
#include "common/status.h"
#include "pmi2/io/sockets.h"

namespace wireup::pmi {
namespace {

constexpr size_t kKeptOutputBytes = 400;
constexpr int kExitMilliseconds = 1000;

bool AwaitExit(const UniqueFd& process) {
  pollfd exit = {.fd = process.get(), .events = POLLIN};
  return TEMP_FAILURE_RETRY(poll(&exit, 1, kExitMilliseconds)) > 0;
}

}  // namespace

absl::StatusOr<std::unique_ptr<HostProcess>> HostProcess::Start(EventLoop& loop,
                                                                const std::string& path, uid_t user,
                                                                gid_t group) {
  ASSIGN_OR_RETURN(auto link, SocketPair());
  ASSIGN_OR_RETURN(auto output, SocketPair());
  ASSIGN_OR_RETURN(auto connections, SocketPair(SOCK_SEQPACKET));

  // Signals for the job or the terminal are not for the host.
  const SpawnOptions options = {.descriptors = {{link.second.get(), kHostLinkFd},
                                                {output.second.get(), STDOUT_FILENO},
                                                {output.second.get(), STDERR_FILENO},
                                                {connections.second.get(), kHostConnectionsFd}},
                                .only_these_descriptors = true,
                                .own_session = true,
                                .blocks_signals = true};
  ASSIGN_OR_RETURN(const pid_t pid,
                   Spawn({path, {path, absl::StrCat(user), absl::StrCat(group)}}, options));

  std::unique_ptr<HostProcess> host(new HostProcess);
  host->id_ = pid;
  host->process_ = OpenProcess(pid);
  host->link_ = std::move(link.first);
  host->connections_ = std::move(connections.first);
  host->output_ = loop.Add(std::move(output.first), EPOLLIN,
                           [self = host.get()](uint32_t) { self->ReadOutput(); });
  if (host->output_ == nullptr) return ErrnoError("cannot watch ", path);
  return host;
}

HostProcess::~HostProcess() {
  link_.reset();
  if (!process_.valid()) return;
  if (!AwaitExit(process_)) {
    SignalProcess(process_, SIGKILL);
    AwaitExit(process_);
  }
  siginfo_t ignored;
  PeekAtChild(process_, ignored, /*reap=*/true);
}

bool HostProcess::PassConnection(int connection) {
  return SendWithDescriptor(connections_.get(), "c", connection, MSG_DONTWAIT) > 0;
}

std::string HostProcess::DescribeEnd() {
  ReadOutput();
  std::string text = "ended";
  // slurmstepd reaps every child, and may have been quicker.
  siginfo_t info = {};
  if (PeekAtChild(process_, info) && info.si_pid != 0) {
    text =
        absl::StrCat(info.si_code == CLD_EXITED ? "exited with status " : "was killed by signal ",
                     info.si_status);
  }
  const absl::string_view words = absl::StripAsciiWhitespace(last_output_);
  if (!words.empty()) absl::StrAppend(&text, ": ", absl::StrReplaceAll(words, {{"\n", " "}}));
  return text;
}

void HostProcess::ReadOutput() {
  if (output_ == nullptr) return;
  char bytes[4096];
  const ssize_t size = recv(output_->fd(), bytes, sizeof bytes, MSG_DONTWAIT);
  if (size == 0 || (size < 0 && errno != EAGAIN)) output_.reset();
  if (size <= 0) return;
  last_output_.append(bytes, size);
  if (last_output_.size() > kKeptOutputBytes) {
    last_output_.erase(0, last_output_.size() - kKeptOutputBytes);
  }
}

}  // namespace wireup::pmi
