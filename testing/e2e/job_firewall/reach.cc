// A server, and clients for it, with which tests, the benchmark and the demo see who reaches whom.

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <thread>
#include <vector>

namespace {

constexpr char kUsage[] = R"(usage: reach COMMAND HOST PORT [NUMBER]
  serve HOST PORT          answer on TCP and UDP, from a background process. :: is every address
  try HOST PORT            print for TCP and for UDP: reached, refused or silent
  from HOST PORT SOURCE    the same for TCP from port SOURCE, and let the server close first
  send HOST PORT COUNT     send COUNT datagrams that need fragments, and expect no answer
  count HOST PORT          print how many of those have arrived
  stream HOST PORT MS      print TCP's throughput in Mbit/s
  tcp|udp HOST PORT COUNT  print the mean round trip in microseconds
)";

using Clock = std::chrono::steady_clock;

// A client's first byte.
constexpr char kEcho = 'e';
constexpr char kEchoAndClose = 'c';
constexpr char kCount = 'n';

[[noreturn]] void Die(const char* what) {
  std::perror(what);
  std::_Exit(2);
}

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

int NewSocket(const addrinfo& address, int type) {
  const int fd = socket(address.ai_family, type, 0);
  const int on = 1;
  setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  setsockopt(fd, SOL_SOCKET, SO_BROADCAST, &on, sizeof(on));
  setsockopt(fd, IPPROTO_IP, IP_MULTICAST_ALL, &on, sizeof(on));
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
  return fd;
}

void Converse(int fd) {
  std::vector<char> buffer(1 << 18);
  while (read(fd, buffer.data(), buffer.size()) > 0) {
    if (buffer[0] != 0 && (write(fd, buffer.data(), 1) != 1 || buffer[0] == kEchoAndClose)) break;
  }
  close(fd);
}

void AnswerDatagrams(int fd) {
  std::vector<char> buffer(1 << 16);
  for (int large = 0;;) {
    sockaddr_storage from = {};
    socklen_t size = sizeof(from);
    auto* sender = reinterpret_cast<sockaddr*>(&from);
    if (recvfrom(fd, buffer.data(), buffer.size(), 0, sender, &size) > 1) {
      ++large;
    } else {
      const std::string answer = buffer[0] == kCount ? std::to_string(large) : "e";
      sendto(fd, answer.data(), answer.size(), 0, sender, size);
    }
  }
}

int Serve(const addrinfo& address) {
  const int stream = NewSocket(address, SOCK_STREAM);
  const int datagrams = NewSocket(address, SOCK_DGRAM);
  if (bind(stream, address.ai_addr, address.ai_addrlen) != 0 || listen(stream, 64) != 0 ||
      bind(datagrams, address.ai_addr, address.ai_addrlen) != 0) {
    Die("listen");
  }
  if (fork() != 0) return 0;
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) close(fd);
  std::thread(AnswerDatagrams, datagrams).detach();
  while (true) std::thread(Converse, accept(stream, nullptr, nullptr)).detach();
}

bool Connect(int fd, const addrinfo& address) {
  const timeval patience = {.tv_sec = 10};
  setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
  setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
  return connect(fd, address.ai_addr, address.ai_addrlen) == 0;
}

int Connected(const addrinfo& address, int type) {
  const int fd = NewSocket(address, type);
  if (!Connect(fd, address)) Die("connect");
  return fd;
}

bool RoundTrip(int fd, char byte = kEcho) {
  return write(fd, &byte, 1) == 1 && read(fd, &byte, 1) == 1;
}

const char* Outcome(int fd, const addrinfo& address, char byte = kEcho) {
  if (Connect(fd, address) && RoundTrip(fd, byte)) return "reached";
  return errno == ECONNREFUSED ? "refused" : "silent";
}

void TryFrom(const addrinfo& address, int source) {
  const int fd = NewSocket(address, SOCK_STREAM);
  // The port is at the same place in both families.
  const sockaddr_in6 local = {.sin6_family = static_cast<sa_family_t>(address.ai_family),
                              .sin6_port = htons(source)};
  if (bind(fd, reinterpret_cast<const sockaddr*>(&local), sizeof(local)) != 0) Die("bind");
  std::puts(Outcome(fd, address, kEchoAndClose));
  char end = 0;
  while (read(fd, &end, 1) > 0) continue;
}

void SendFragmented(int fd, int count) {
  std::vector<char> block(5000);
  for (int i = 0; i < count; ++i) {
    std::memset(block.data(), i, block.size());
    if (write(fd, block.data(), block.size()) < 0) Die("send");
  }
}

void PrintCount(int fd) {
  std::array<char, 16> text = {};
  if (write(fd, &kCount, 1) != 1 || read(fd, text.data(), text.size() - 1) < 0) Die("count");
  std::puts(text.data());
}

void Stream(int fd, double seconds) {
  std::vector<char> block(1 << 17);
  const Clock::time_point start = Clock::now();
  double bytes = 0;
  while (SecondsSince(start) < seconds) {
    const ssize_t written = write(fd, block.data(), block.size());
    if (written > 0) bytes += static_cast<double>(written);
  }
  // The server closes once it has read everything.
  if (shutdown(fd, SHUT_WR) != 0 || read(fd, block.data(), 1) != 0) Die("stream");
  std::printf("%.1f\n", bytes * 8 / 1e6 / SecondsSince(start));
}

void Echo(int fd, int count) {
  const Clock::time_point start = Clock::now();
  for (int i = 0; i < count; ++i) {
    if (!RoundTrip(fd)) Die("echo");
  }
  std::printf("%.3f\n", SecondsSince(start) * 1e6 / count);
}

int Run(const std::string& command, const addrinfo& address, int number) {
  if (command == "serve") return Serve(address);
  if (command == "try") {
    const char* tcp = Outcome(NewSocket(address, SOCK_STREAM), address);
    std::printf("tcp=%s udp=%s\n", tcp, Outcome(NewSocket(address, SOCK_DGRAM), address));
  } else if (command == "from") {
    TryFrom(address, number);
  } else if (command == "send") {
    SendFragmented(Connected(address, SOCK_DGRAM), number);
  } else if (command == "count") {
    PrintCount(Connected(address, SOCK_DGRAM));
  } else if (command == "stream") {
    Stream(Connected(address, SOCK_STREAM), number / 1e3);
  } else if (command == "tcp" || command == "udp") {
    Echo(Connected(address, command == "tcp" ? SOCK_STREAM : SOCK_DGRAM), number);
  } else {
    std::fputs(kUsage, stderr);
    return 2;
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  const addrinfo hints = {};  // By default, :: would need an IPv6 address on the host.
  addrinfo* address = nullptr;
  if (argc < 4 || getaddrinfo(argv[2], argv[3], &hints, &address) != 0) {
    std::fputs(kUsage, stderr);
    return 2;
  }
  const int status =
      Run(argv[1], *address, argc > 4 ? static_cast<int>(std::strtol(argv[4], nullptr, 10)) : 0);
  freeaddrinfo(address);
  return status;
}
