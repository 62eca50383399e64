// A server, and clients for it, with which tests, the benchmark and the demo see who reaches whom.

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <atomic>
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
  burst HOST PORT COUNT    send COUNT small datagrams at once, which count only in order
  knock HOST PORT COUNT    call on TCP and UDP from new sockets, COUNT times or until killed
  count HOST PORT          print how many datagrams and knocks have arrived
  flicker HOST PORT COUNT  listen for a moment COUNT times, and print what came
  accept HOST PORT         answer and close each TCP connection, from a background process
  connects HOST PORT COUNT print the mean time of a connection to that, in microseconds
  stream HOST PORT MS      print TCP's throughput in Mbit/s
  tcp|udp HOST PORT COUNT  print the mean round trip in microseconds
)";

using Clock = std::chrono::steady_clock;

// A client's first byte.
constexpr char kEcho = 'e';
constexpr char kEchoAndClose = 'c';
constexpr char kCount = 'n';
constexpr char kKnock = 'k';

std::atomic<int> arrivals = 0;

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

int Bound(const addrinfo& address, int type) {
  const int fd = NewSocket(address, type);
  const int room = 16 << 20;  // Only root gets it.
  if (type == SOCK_DGRAM) setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof(room));
  // A closed listener stays for as long as anything, such as the guard, looks at it through /proc.
  const Clock::time_point start = Clock::now();
  while (bind(fd, address.ai_addr, address.ai_addrlen) != 0) {
    if (errno != EADDRINUSE || SecondsSince(start) > 2) Die("bind");
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  if ((type & ~SOCK_NONBLOCK) == SOCK_STREAM && listen(fd, SOMAXCONN) != 0) Die("listen");
  return fd;
}

void GoToBackground() {
  if (fork() != 0) std::_Exit(0);
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) close(fd);
}

void Converse(int fd) {
  std::vector<char> buffer(1 << 18);
  while (read(fd, buffer.data(), buffer.size()) > 0) {
    arrivals += buffer[0] == kKnock;
    if (buffer[0] != 0 &&
        (send(fd, buffer.data(), 1, MSG_NOSIGNAL) != 1 || buffer[0] == kEchoAndClose))
      break;
  }
  close(fd);
}

void AnswerDatagrams(int fd) {
  std::vector<char> buffer(1 << 16);
  for (int next_in_burst = 0;;) {
    sockaddr_storage from = {};
    socklen_t size = sizeof(from);
    auto* sender = reinterpret_cast<sockaddr*>(&from);
    const ssize_t bytes = recvfrom(fd, buffer.data(), buffer.size(), 0, sender, &size);
    if (bytes == sizeof(int)) {
      arrivals += std::memcmp(buffer.data(), &next_in_burst, sizeof(int)) == 0;
      ++next_in_burst;
    } else if (bytes > 1 || buffer[0] == kKnock) {
      ++arrivals;
    } else {
      const std::string answer = buffer[0] == kCount ? std::to_string(arrivals) : "e";
      sendto(fd, answer.data(), answer.size(), 0, sender, size);
    }
  }
}

[[noreturn]] void Serve(const addrinfo& address) {
  const int stream = Bound(address, SOCK_STREAM);
  const int datagrams = Bound(address, SOCK_DGRAM);
  GoToBackground();
  std::thread(AnswerDatagrams, datagrams).detach();
  while (true) std::thread(Converse, accept(stream, nullptr, nullptr)).detach();
}

[[noreturn]] void Accept(const addrinfo& address) {
  const int stream = Bound(address, SOCK_STREAM);
  GoToBackground();
  for (char byte = 0;;) {
    const int fd = accept(stream, nullptr, nullptr);
    if (read(fd, &byte, 1) == 1) send(fd, &byte, 1, MSG_NOSIGNAL);
    close(fd);
  }
}

// Most listens are over at once. Some last long enough for a call to be judged.
void Flicker(const addrinfo& address, int count) {
  int connections = 0;
  int datagrams = 0;
  for (int i = 0; i < count; ++i) {
    std::array<pollfd, 2> sockets = {{{Bound(address, SOCK_STREAM | SOCK_NONBLOCK), POLLIN},
                                      {Bound(address, SOCK_DGRAM | SOCK_NONBLOCK), POLLIN}}};
    poll(sockets.data(), sockets.size(), i % 1000 == 0 ? 20 : 0);
    connections += (sockets[0].revents & POLLIN) != 0;
    datagrams += (sockets[1].revents & POLLIN) != 0;
    for (const pollfd& each : sockets) close(each.fd);
  }
  std::printf("tcp=%d udp=%d\n", connections, datagrams);
}

void Knock(const addrinfo& address, int count) {
  for (int i = 0; count == 0 || i < count; ++i) {
    for (const int type : {SOCK_DGRAM, SOCK_STREAM}) {
      pollfd caller = {NewSocket(address, type | SOCK_NONBLOCK), POLLOUT};
      if (connect(caller.fd, address.ai_addr, address.ai_addrlen) == 0 || errno == EINPROGRESS) {
        poll(&caller, 1, count == 0 ? 2 : 10000);
        send(caller.fd, &kKnock, 1, MSG_NOSIGNAL);
      }
      close(caller.fd);
    }
  }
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

void Burst(int fd, int count) {
  for (int i = 0; i < count; ++i) {
    if (write(fd, &i, sizeof(i)) < 0) Die("send");
  }
}

void ConnectOften(const addrinfo& address, int count) {
  const Clock::time_point start = Clock::now();
  for (int i = 0; i < count; ++i) {
    const int fd = Connected(address, SOCK_STREAM);
    char end = 0;
    if (!RoundTrip(fd) || read(fd, &end, 1) != 0) Die("connects");
    close(fd);
  }
  std::printf("%.3f\n", SecondsSince(start) * 1e6 / count);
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
  if (command == "serve") Serve(address);
  if (command == "accept") Accept(address);
  if (command == "try") {
    const char* tcp = Outcome(NewSocket(address, SOCK_STREAM), address);
    std::printf("tcp=%s udp=%s\n", tcp, Outcome(NewSocket(address, SOCK_DGRAM), address));
  } else if (command == "from") {
    TryFrom(address, number);
  } else if (command == "send") {
    SendFragmented(Connected(address, SOCK_DGRAM), number);
  } else if (command == "burst") {
    Burst(Connected(address, SOCK_DGRAM), number);
  } else if (command == "knock") {
    Knock(address, number);
  } else if (command == "flicker") {
    Flicker(address, number);
  } else if (command == "connects") {
    ConnectOften(address, number);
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
