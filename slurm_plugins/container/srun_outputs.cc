#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "common/periodic_thread.h"
#include "common/status.h"
#include "slurm_plugins/support/plugin.h"
// Slurm's headers come last.
#include "slurm_plugins/container/srun_outputs.h"
#include "slurm_plugins/container/step_files.h"

namespace wireup::slurm {
namespace {

constexpr char kServerName[] = "cncu.socket";
constexpr absl::Duration kAnswerTimeout = absl::Seconds(20);
// A step waits this long for a slurmd that is being restarted.
constexpr absl::Duration kRestartTimeout = absl::Seconds(30);
constexpr absl::Duration kRetryPause = absl::Milliseconds(250);
constexpr size_t kMaxProcFileBytes = size_t{64} << 20;

struct Request {
  uid_t uid = 0;
  uint32_t port = 0;  // One on which the step's srun listens.
  bool append = false;
};

std::string ProcFile(pid_t process, absl::string_view name) {
  return absl::StrCat("/proc/", process, "/", name);
}

std::string ReadLink(const std::string& link) {
  std::array<char, PATH_MAX> target = {};
  const ssize_t size = readlink(link.c_str(), target.data(), target.size());
  return size < 0 ? "" : std::string(target.data(), size);
}

std::vector<std::string> NamesIn(const std::string& directory) {
  return ListDirectory(directory).value_or(std::vector<std::string>());
}

// The number after `key` in one of /proc's files, or 0.
uint64_t NumberIn(const std::string& file, absl::string_view key, int base) {
  const std::string text = ReadFile(file, kMaxProcFileBytes).value_or("");
  const size_t start = text.find(key.data(), 0, key.size());
  return start == text.npos ? 0 : std::strtoull(&text[start + key.size()], nullptr, base);
}

std::vector<pid_t> Sruns() {
  std::vector<pid_t> sruns;
  for (const std::string& name : NamesIn("/proc")) {
    pid_t pid = 0;
    if (absl::SimpleAtoi(name, &pid) &&
        absl::StrContains(ReadLink(ProcFile(pid, "exe")), "/srun")) {
      sruns.push_back(pid);
    }
  }
  return sruns;
}

// srun opens its outputs to append, whatever --open-mode says. A shell's redirection is the job's
// own file. It is known by being open also in the child that srun forks before it opens any.
std::set<std::string> OutputsOf(pid_t srun, const std::vector<pid_t>& sruns) {
  std::set<std::string> outputs;
  for (const std::string& fd : NamesIn(ProcFile(srun, "fd"))) {
    const std::string path = ReadLink(ProcFile(srun, "fd/" + fd));
    if (fd == "1" || fd == "2" || !path.starts_with('/')) continue;
    const uint64_t flags = NumberIn(ProcFile(srun, "fdinfo/" + fd), "flags:", 8);
    const auto has_inherited_it = [&](pid_t other) {
      return ReadLink(ProcFile(other, "fd/" + fd)) == path &&
             std::cmp_equal(NumberIn(ProcFile(other, "status"), "\nPPid:", 10), srun);
    };
    if ((flags & (O_ACCMODE | O_APPEND)) == (O_WRONLY | O_APPEND) &&
        std::ranges::none_of(sruns, has_inherited_it)) {
      outputs.insert(path);
    }
  }
  return outputs;
}

// The TCP sockets that have this local port, as /proc/PID/fd names them.
std::set<std::string> SocketsAt(uint32_t port) {
  constexpr size_t kAddressField = 1;
  constexpr size_t kInodeField = 9;
  const std::string suffix =
      absl::AsciiStrToUpper(absl::StrCat(":", absl::Hex(port, absl::kZeroPad4)));
  std::set<std::string> sockets;
  for (const char* file : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    const std::string table = ReadFile(file, kMaxProcFileBytes).value_or("");
    for (const absl::string_view line : absl::StrSplit(table, '\n')) {
      const std::vector<absl::string_view> fields = absl::StrSplit(line, ' ', absl::SkipEmpty());
      if (fields.size() > kInodeField && absl::EndsWith(fields[kAddressField], suffix)) {
        sockets.insert(absl::StrCat("socket:[", fields[kInodeField], "]"));
      }
    }
  }
  return sockets;
}

// On srun's node. Returns what the user must be told.
std::string Serve(ContainerDriver& driver, const Request& request) {
  std::optional<std::set<std::string>> sockets;  // Slow to find, and seldom needed.
  const std::vector<pid_t> sruns = Sruns();
  for (const pid_t srun : sruns) {
    const std::set<std::string> outputs = OutputsOf(srun, sruns);
    if (outputs.empty()) continue;
    if (!sockets.has_value()) sockets = SocketsAt(request.port);
    for (const std::string& fd : NamesIn(ProcFile(srun, "fd"))) {
      if (!sockets->contains(ReadLink(ProcFile(srun, "fd/" + fd)))) continue;
      return NoticeOf(driver.KeepOpenOutputs({srun, request.uid, outputs, request.append}));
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

absl::StatusOr<std::string> Ask(const std::string& node, const Request& request) {
  ASSIGN_OR_RETURN(const std::string theirs, AddressOf(node));
  ASSIGN_OR_RETURN(const std::string ours, AddressOf(conf->node_name));
  const std::string name = absl::StrCat("cncu.", getpid());
  ASSIGN_OR_RETURN(const Mailbox mailbox, Mailbox::Open(name));
  const std::string message =
      absl::StrCat(request.uid, " ", request.port, request.append ? " 1 " : " 0 ", ours, " ", name);
  Clock& clock = Clock::Real();
  const absl::Duration deadline = clock.Monotonic() + kRestartTimeout;
  absl::Status posted = Post(theirs, kServerName, message);
  while (absl::IsUnavailable(posted) && clock.Monotonic() < deadline) {
    clock.Sleep(kRetryPause);
    posted = Post(theirs, kServerName, message);
  }
  absl::StatusOr<std::string> answer = posted.ok() ? mailbox.Receive(kAnswerTimeout) : posted;
  unlink(mailbox.path().c_str());
  if (answer.ok()) absl::StripTrailingAsciiWhitespace(&*answer);
  return answer;
}

}  // namespace

void KeepSrunsOutputs(ContainerDriver& driver, const stepd_step_rec_t& step) {
  // srun has this from the task that started it, and passes it on even with --export=NONE. It is
  // the user's text, so it may name one node at most.
  const std::string node = GetEnv(step.env, "SLURMD_NODENAME").value_or("");
  const bool is_one_name = std::ranges::all_of(
      node, [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.'; });
  auto* const srun = static_cast<srun_info_t*>(list_peek(step.sruns));
  if (step.batch || step.nodeid != 0 || srun == nullptr || node.empty() || !is_one_name) return;

  const Request request = {
      .uid = step.uid,
      .port = slurm_get_port(&srun->resp_addr),
      .append = step.open_mode == OPEN_MODE_APPEND ||
                (step.open_mode != OPEN_MODE_TRUNCATE && slurm_conf.job_file_append != 0)};
  if (node == conf->node_name) return TellUser(step, Serve(driver, request));
  const absl::StatusOr<std::string> answer = Ask(node, request);
  // That is no node of this cluster, or it runs another plugin.
  if (absl::IsNotFound(answer.status())) return;
  TellUser(step, answer.ok() ? *answer
                             : absl::StrCat("an --output in the job's /tmp on ", node,
                                            " will not be kept: ", answer.status().message()));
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
