#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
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
#include "common/hostlist.h"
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
// A step waits for a slurmd that is down, for as long as slurmctld does by default.
constexpr absl::Duration kRestartTimeout = absl::Minutes(5);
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

// What a process has open, by descriptor.
using OpenFiles = std::map<std::string, std::string>;

OpenFiles OpenFilesOf(pid_t process) {
  OpenFiles files;
  for (const std::string& fd : NamesIn(ProcFile(process, "fd"))) {
    files[fd] = ReadLink(ProcFile(process, "fd/" + fd));
  }
  return files;
}

// srun opens its outputs to append, whatever --open-mode says.
OpenFiles OutputsAmong(OpenFiles files, pid_t srun) {
  std::erase_if(files, [srun](const auto& file) {
    const auto& [fd, path] = file;
    return fd == "1" || fd == "2" || !path.starts_with('/') ||
           (NumberIn(ProcFile(srun, "fdinfo/" + fd), "flags:", 8) & (O_ACCMODE | O_APPEND)) !=
               (O_WRONLY | O_APPEND);
  });
  return files;
}

// A shell's redirection is the job's own file. It is open also in the child that srun forks before
// it opens any.
std::set<std::string> NotInherited(const OpenFiles& files, pid_t srun,
                                   const std::vector<pid_t>& sruns) {
  const auto child = std::ranges::find_if(sruns, [srun](pid_t other) {
    return std::cmp_equal(NumberIn(ProcFile(other, "status"), "\nPPid:", 10), srun);
  });
  OpenFiles inherited = child == sruns.end() ? OpenFiles() : OpenFilesOf(*child);
  std::set<std::string> paths;
  for (const auto& [fd, path] : files) {
    if (inherited[fd] != path) paths.insert(path);
  }
  return paths;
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
    const OpenFiles files = OpenFilesOf(srun);
    const OpenFiles outputs = OutputsAmong(files, srun);
    if (outputs.empty()) continue;
    if (!sockets.has_value()) sockets = SocketsAt(request.port);
    if (std::ranges::any_of(files,
                            [&](const auto& file) { return sockets->contains(file.second); })) {
      return NoticeOf(driver.KeepOpenOutputs(
          {srun, request.uid, NotInherited(outputs, srun, sruns), request.append}));
    }
  }
  return "";
}

bool IsThisHosts(slurm_addr_t address) {
  slurm_set_port(&address, 0);
  const UniqueFd probe(socket(address.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return bind(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0;
}

// The job's node outside the step that has this address. Empty if there is none.
std::string OtherNodeAt(slurm_addr_t address, const stepd_step_rec_t& step) {
  const auto expand = [](absl::string_view list) {
    const std::vector<std::string> names =
        ExpandHostlist(list).value_or(std::vector<std::string>());
    return std::set<std::string>(names.begin(), names.end());
  };
  const std::set<std::string> in_step = expand(step.msg->complete_nodelist);
  slurm_set_port(&address, 0);
  for (const std::string& node : expand(JobNodesOf(step))) {
    slurm_addr_t its = {};
    if (in_step.contains(node) || slurm_conf_get_addr(node.c_str(), &its, 0) != SLURM_SUCCESS) {
      continue;
    }
    slurm_set_port(&its, 0);
    const size_t size =
        its.ss_family == AF_INET ? offsetof(sockaddr_in, sin_zero) : sizeof(sockaddr_in6);
    if (std::memcmp(&its, &address, size) == 0) return node;
  }
  return "";
}

// The node that srun runs on. Empty unless this node of the step is the one to deal with that.
std::string NodeOf(const srun_info_t& srun, const stepd_step_rec_t& step) {
  // srun has this from the task that started it, and passes it on even with --export=NONE.
  if (const std::optional<std::string> node = GetEnv(step.env, "SLURMD_NODENAME")) {
    return step.nodeid == 0 ? *node : "";
  }
  // One that a login started has none.
  if (IsThisHosts(srun.resp_addr)) return conf->node_name;
  return step.nodeid == 0 ? OtherNodeAt(srun.resp_addr, step) : "";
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

absl::StatusOr<std::string> Ask(const std::string& node, uint16_t protocol_version,
                                const Request& request) {
  ASSIGN_OR_RETURN(const std::string theirs, AddressOf(node, protocol_version));
  ASSIGN_OR_RETURN(const std::string ours, AddressOf(conf->node_name, protocol_version));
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
  auto* const srun = static_cast<srun_info_t*>(list_peek(step.sruns));
  const std::string node = step.batch || srun == nullptr ? "" : NodeOf(*srun, step);
  if (node.empty()) return;
  const Request request = {
      .uid = step.uid,
      .port = slurm_get_port(&srun->resp_addr),
      .append = step.open_mode == OPEN_MODE_APPEND ||
                (step.open_mode != OPEN_MODE_TRUNCATE && slurm_conf.job_file_append != 0)};
  if (node == conf->node_name) return TellUser(step, Serve(driver, request));
  const absl::StatusOr<std::string> answer = Ask(node, srun->protocol_version, request);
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
