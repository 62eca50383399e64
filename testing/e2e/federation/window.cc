// A task that uses its windows, or a process that tries to.
//
//   window exchange                   Trades a datagram with every task, on every adapter.
//   window serve ADDRESS PORT         Prints and echoes what arrives over UDP and TCP.
//   window udp|tcp ADDRESS PORT TEXT MILLISECONDS [FROM_PORT]
//                                     Sends TEXT, and succeeds if it comes back in time.

#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <set>
#include <string>
#include <vector>

namespace {

struct Address {
  sockaddr_storage storage = {};
  socklen_t size = sizeof(storage);

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
  std::string bytes() const { return {reinterpret_cast<const char*>(&storage), size}; }
};

void Require(bool condition, const char* what) {
  if (condition) return;
  std::perror(what);
  std::exit(1);
}

Address Numeric(const std::string& host, const std::string& port) {
  const addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV};
  addrinfo* found = nullptr;
  Require(getaddrinfo(host.c_str(), port.c_str(), &hints, &found) == 0, "address");
  Address address = {.size = found->ai_addrlen};
  std::copy_n(reinterpret_cast<char*>(found->ai_addr), address.size,
              reinterpret_cast<char*>(address.get()));
  freeaddrinfo(found);
  return address;
}

int Bind(Address address, int type) {
  const int fd = socket(address.storage.ss_family, type, 0);
  Require(bind(fd, address.get(), address.size) == 0, "bind");
  return fd;
}

bool Readable(int fd, int milliseconds) {
  pollfd wanted = {.fd = fd, .events = POLLIN};
  return poll(&wanted, 1, milliseconds) > 0;
}

std::string Receive(int fd, Address& sender) {
  std::string text(65536, '\0');
  const ssize_t size = recvfrom(fd, text.data(), text.size(), 0, sender.get(), &sender.size);
  return text.substr(0, size < 0 ? 0 : size);
}

void Send(int fd, const std::string& text, Address receiver) {
  sendto(fd, text.data(), text.size(), 0, receiver.get(), receiver.size);
}

// A peer that has been heard is listening, so it gets the answer, and need not be waited for.
void Exchange(size_t rank, const std::vector<Address>& tasks) {
  const int fd = Bind(tasks.at(rank), SOCK_DGRAM);
  std::set<size_t> heard;
  while (heard.size() < tasks.size()) {
    for (size_t peer = 0; peer < tasks.size(); ++peer) {
      if (!heard.contains(peer)) Send(fd, std::to_string(rank), tasks[peer]);
    }
    while (Readable(fd, 50)) {
      Address sender;
      const size_t peer = std::stoul(Receive(fd, sender));
      Require(sender.bytes() == tasks.at(peer).bytes(), "the sender is not as in the table");
      if (heard.insert(peer).second) Send(fd, std::to_string(rank), sender);
    }
  }
}

void ExchangeOnEveryAdapter() {
  const size_t rank = std::stoul(std::getenv("SLURM_PROCID"));
  for (const std::string wanted : {"sni0", "sni1"}) {
    std::ifstream table(std::getenv("FEDERATION_TABLE"));
    std::vector<Address> tasks;
    for (std::string task, adapter, host, port; table >> task >> adapter >> host >> port;) {
      if (adapter == wanted) tasks.push_back(Numeric(host, port));
    }
    if (tasks.empty()) continue;
    Exchange(rank, tasks);
    std::cout << rank << " heard " << tasks.size() << " on " << wanted << std::endl;
  }
}

[[noreturn]] void Serve(const Address& address) {
  const int datagrams = Bind(address, SOCK_DGRAM);
  const int listener = Bind(address, SOCK_STREAM);
  Require(listen(listener, 8) == 0, "listen");
  std::cout << "serving" << std::endl;
  while (true) {
    pollfd wanted[] = {{.fd = datagrams, .events = POLLIN}, {.fd = listener, .events = POLLIN}};
    poll(wanted, 2, -1);
    const int fd = wanted[0].revents != 0 ? datagrams : accept(listener, nullptr, nullptr);
    Address sender;
    const std::string text = Receive(fd, sender);
    std::cout << "got " << text.substr(0, 40) << std::endl;
    Send(fd, text, sender);
    if (fd != datagrams) close(fd);  // First, so that this side is left in TIME_WAIT.
  }
}

void Ask(const std::vector<std::string>& words) {
  const bool stream = words[0] == "tcp";
  Address address = Numeric(words[1], words[2]);
  const int milliseconds = std::stoi(words[4]);
  const char* any = address.storage.ss_family == AF_INET6 ? "::" : "0.0.0.0";
  const int fd =
      Bind(Numeric(any, words.size() > 5 ? words[5] : "0"), stream ? SOCK_STREAM : SOCK_DGRAM);
  const timeval patience = {milliseconds / 1000, milliseconds % 1000 * 1000L};
  setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
  Require(connect(fd, address.get(), address.size) == 0, "connect");
  Require(write(fd, words[3].data(), words[3].size()) > 0, "send");
  Require(Readable(fd, milliseconds) && Receive(fd, address) == words[3], "no echo");
  if (stream) Readable(fd, milliseconds);
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() == 1) {
    ExchangeOnEveryAdapter();
  } else if (words.size() == 3) {
    Serve(Numeric(words[1], words[2]));
  } else {
    Require(words.size() >= 5, "usage");
    Ask(words);
  }
}
