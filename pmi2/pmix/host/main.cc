// wireup-pmix UID GID: runs libpmix's server for one node's tasks of one job, as the job's user.
// The agent starts it when the first PMIx client calls, and it exits when the agent hangs up. What
// it writes becomes the cause that the agent reports. See docs/pmix.md.

#include <fcntl.h>
#include <grp.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdio>
#include <memory>
#include <optional>

#include "absl/strings/numbers.h"
#include "common/status.h"
#include "pmi2/io/sockets.h"
#include "pmi2/pmix/host/server.h"
#include "pmi2/pmix/host/trial.h"
#include "pmi2/pmix/host_process.h"

namespace wireup::pmi {
namespace {

[[noreturn]] void Die(absl::string_view cause) {
  std::fprintf(stderr, "%s\n", std::string(cause).c_str());
  _exit(1);
}

// slurmstepd changes its effective ids at times, so we may have inherited either.
absl::Status BecomeUser(uid_t user, gid_t group) {
  if (getuid() == 0) {
    if (seteuid(0) != 0) return ErrnoError("seteuid");
    // slurmstepd is spared when memory runs out. A user's process must not be.
    const UniqueFd score(open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC));
    if (score.valid()) dprintf(score.get(), "0");
    if (user != 0 && setgroups(0, nullptr) != 0) return ErrnoError("setgroups");
  }
  if (setresgid(group, group, group) != 0 || setresuid(user, user, user) != 0) {
    return ErrnoError("cannot become user ", user, " in group ", group);
  }
  return chdir("/") == 0 ? absl::OkStatus() : ErrnoError("chdir");
}

class Host {
 public:
  explicit Host(EventLoop& loop)
      : loop_(loop),
        agent_(loop, UniqueFd(dup(kHostLinkFd)),
               [this](const proto::Message& message) { OnMessage(message); }),
        connections_(loop.Add(UniqueFd(kHostConnectionsFd), EPOLLIN,
                              [this](uint32_t) { TakeConnection(); })) {}

  void Run() {
    if (connections_ == nullptr) Die("only Wireup's agent can start this program");
    loop_.Start([this] { return agent_.Flush(); }, Die);
    loop_.Join();
    if (server_) server_->RemoveFiles();
  }

 private:
  void OnMessage(const proto::Message& message) {
    if (message.has_question()) return server_->fetches().OnQuestion(message.question());
    proto::pmix::Command command;
    if (!command.ParseFromString(message.pmix())) Die("the agent sent a garbled command");
    if (command.has_setup()) return SetUp(command.setup());
    server_->OnCommand(command);
  }

  void SetUp(const proto::pmix::Setup& setup) {
    absl::StatusOr<OwnJob> own = OwnJob::From(setup);
    if (!own.ok()) Die(own.status().message());
    server_.emplace(loop_, *std::move(own), agent_);
    const absl::Status status = server_->Start(UpcallsFor(*server_));
    if (!status.ok()) Die(status.message());
  }

  void TakeConnection() {
    char byte[1];
    UniqueFd connection;
    if (ReceiveWithDescriptor(connections_->fd(), byte, connection) > 0) {
      server_->clients().OnConnection(std::move(connection));
    }
  }

  EventLoop& loop_;
  AgentLink agent_;
  const std::unique_ptr<EventLoop::Watch> connections_;
  std::optional<Server> server_;  // From the agent's first message on.
};

int Main(int argc, char** argv) {
  const absl::string_view option = argc == 2 ? argv[1] : "";
  if (option == "--trial") {
    if (const absl::Status status = RunTrial(argv[0]); !status.ok()) Die(status.message());
  }
  if (option == "--version" || option == "--trial") {
    std::printf("%s\n", PMIx_Get_version());
    return 0;
  }
  if (option == kTrialRankOption) {
    if (const absl::Status status = RunTrialRank(); !status.ok()) Die(status.message());
    return 0;
  }
  uid_t user = 0;
  gid_t group = 0;
  if (argc != 3 || !absl::SimpleAtoi(argv[1], &user) || !absl::SimpleAtoi(argv[2], &group)) {
    Die("Wireup's agent starts this program. --version names its libpmix, and --trial tries it.");
  }
  if (const absl::Status status = BecomeUser(user, group); !status.ok()) Die(status.message());
  rlimit files = {};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);

  const absl::StatusOr<std::unique_ptr<EventLoop>> loop = EventLoop::Create();
  if (!loop.ok()) Die(loop.status().message());
  Host host(**loop);
  host.Run();
  _exit(0);  // libpmix's thread may still be using the host.
}

}  // namespace
}  // namespace wireup::pmi

int main(int argc, char** argv) { return wireup::pmi::Main(argc, argv); }
