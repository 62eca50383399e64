// floor N PROGRAM [ARGUMENT]...
//
// The least that a PMI-2 server can do for Slurm's libpmi2: one process that starts N clients and
// answers them, with no network, no checks and no limits. It serves the checked exchange only.

#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace wireup::bench {
namespace {

constexpr size_t kLengthBytes = 6;

std::string_view Field(std::string_view body, std::string_view start) {
  body.remove_prefix(body.find(start) + start.size());
  return body.substr(0, body.find(';'));
}

class Floor {
 public:
  Floor(int size, char** command) : clients_(size) {
    setenv("PMI_SIZE", std::to_string(size).c_str(), 1);
    for (int rank = 0; rank < size; ++rank) Start(rank, command);
  }

  // Returns once all have finalized, or false if one hangs up before.
  bool Serve() {
    epoll_event events[256];
    while (finalized_ < clients_.size()) {
      const int count = epoll_wait(epoll_, events, std::size(events), -1);
      for (int i = 0; i < count; ++i) {
        if (!Read(events[i].data.u32)) return false;
      }
    }
    return true;
  }

 private:
  struct Client {
    int fd = -1;
    std::string input;
  };

  void Start(int rank, char** command) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) std::abort();
    if (fork() == 0) {
      setenv("PMI_FD", std::to_string(dup(ends[1])).c_str(), 1);
      setenv("PMI_RANK", std::to_string(rank).c_str(), 1);
      execvp(command[0], command);
      std::perror(command[0]);
      _exit(127);
    }
    close(ends[1]);
    clients_[rank].fd = ends[0];
    epoll_event event = {.events = EPOLLIN, .data = {.u32 = static_cast<uint32_t>(rank)}};
    epoll_ctl(epoll_, EPOLL_CTL_ADD, ends[0], &event);
  }

  // A client sends one request and waits, so its input never holds two.
  bool Read(uint32_t rank) {
    Client& client = clients_[rank];
    char bytes[4096];
    const ssize_t size = read(client.fd, bytes, sizeof bytes);
    if (size <= 0) return false;
    std::string& input = client.input.append(bytes, size);
    if (input.starts_with("cmd=init") && input.ends_with('\n')) {
      Write(client, "cmd=response_to_init rc=0 pmi_version=2 pmi_subversion=0\n");
      input.clear();
    } else if (input.size() == kLengthBytes + std::strtoul(input.c_str(), nullptr, 10)) {
      Answer(rank, input);
      input.clear();
    }
    return true;
  }

  void Answer(uint32_t rank, std::string_view request) {
    const Client& client = clients_[rank];
    const std::string_view command = Field(request, "cmd=");
    reply_.assign(kLengthBytes, ' ').append("cmd=").append(command).append("-response;rc=0;");
    if (command == "kvs-put") {
      store_[std::string(Field(request, ";key="))] = Field(request, ";value=");
    } else if (command == "kvs-get") {
      const std::string& value = store_[std::string(Field(request, ";key="))];
      reply_.append("found=TRUE;value=").append(value).append(";");
    } else if (command == "fullinit") {
      reply_ += "pmi-version=2;pmi-subversion=0;appnum=0;rank=" + std::to_string(rank) +
                ";size=" + std::to_string(clients_.size()) + ";";
    } else if (command == "finalize") {
      epoll_ctl(epoll_, EPOLL_CTL_DEL, client.fd, nullptr);
      ++finalized_;
    }
    const std::string length = std::to_string(reply_.size() - kLengthBytes);
    reply_.replace(0, length.size(), length);
    if (command != "kvs-fence") {
      Write(client, reply_);
    } else if (++fences_ % clients_.size() == 0) {
      for (const Client& each : clients_) Write(each, reply_);
    }
  }

  static void Write(const Client& client, std::string_view bytes) {
    if (write(client.fd, bytes.data(), bytes.size()) != std::ssize(bytes)) std::abort();
  }

  int epoll_ = epoll_create1(EPOLL_CLOEXEC);
  std::vector<Client> clients_;
  std::unordered_map<std::string, std::string> store_;
  std::string reply_;
  size_t fences_ = 0;
  size_t finalized_ = 0;
};

}  // namespace
}  // namespace wireup::bench

int main(int argc, char** argv) {
  const int size = argc > 2 ? std::atoi(argv[1]) : 0;
  if (size <= 0) {
    std::fputs("usage: floor N PROGRAM [ARGUMENT]...\n", stderr);
    return 2;
  }
  wireup::bench::Floor floor(size, argv + 2);
  if (!floor.Serve()) return 1;
  bool failed = false;
  for (int status = 0; wait(&status) > 0;) failed |= status != 0;
  return failed ? 1 : 0;
}
