// A server, and clients for it, with which tests and benchmarks see who can reach whom.

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

namespace {

constexpr char kUsage[] = R"(usage: probe COMMAND
  serve PORT                  answer on TCP and UDP until the input ends
  tcp|udp HOST PORT           print "reached" or "shut out"
  say HOST PORT TEXT DEVICE   send TEXT in one datagram
  stream HOST PORT SECONDS    print the throughput in Mbit/s
  echo HOST PORT COUNT        print the mean round trip in microseconds
  tunnel HOST PORT TEXT TUNNEL_PORT NETWORK UID SOURCE_PORT
                              send TEXT to PORT in a packet like those of a job's tunnel
)";

using Clock = std::chrono::steady_clock;

[[noreturn]] void Die(const char* what) {
  std::perror(what);
  std::exit(2);
}

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

sockaddr_in Address(const std::string& host, const std::string& port) {
  const addrinfo hints = {.ai_family = AF_INET};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), port.c_str(), &hints, &found) != 0) Die(host.c_str());
  const sockaddr_in address = *reinterpret_cast<sockaddr_in*>(found->ai_addr);
  freeaddrinfo(found);
  return address;
}

int Bound(int type, const std::string& port) {
  const int fd = socket(AF_INET, type, 0);
  const int on = 1;
  if (type == SOCK_STREAM) setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  const sockaddr_in address = Address("0.0.0.0", port);
  if (bind(fd, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0) Die("bind");
  return fd;
}

bool Connect(int fd, const sockaddr_in& address) {
  const timeval patience = {.tv_sec = 3};
  const int on = 1;
  setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
  setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
  return connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0;
}

bool RoundTrip(int fd) {
  char byte = 'e';
  return write(fd, &byte, 1) == 1 && read(fd, &byte, 1) == 1;
}

// Echoes each 'e' and discards all else.
void Converse(int fd) {
  std::vector<char> buffer(1 << 18);
  while (read(fd, buffer.data(), buffer.size()) > 0) {
    if (buffer[0] == 'e' && write(fd, buffer.data(), 1) != 1) break;
  }
  close(fd);
}

int Serve(const std::string& port) {
  const int stream = Bound(SOCK_STREAM, port);
  const int datagrams = Bound(SOCK_DGRAM, port);
  if (listen(stream, 16) != 0) Die("listen");
  std::array<char, 256> text = {};
  gethostname(text.data(), text.size() - 1);
  std::printf("serving on %s\n", text.data());
  std::array<pollfd, 3> ready = {{{0, POLLIN}, {stream, POLLIN}, {datagrams, POLLIN}}};
  while (std::fflush(stdout) == 0 && poll(ready.data(), ready.size(), -1) > 0) {
    if (ready[0].revents != 0 && read(0, text.data(), text.size()) <= 0) break;
    if (ready[1].revents != 0) std::thread(Converse, accept(stream, nullptr, nullptr)).detach();
    if (ready[2].revents != 0) {
      sockaddr from;
      socklen_t size = sizeof(from);
      const ssize_t length = recvfrom(datagrams, text.data(), text.size(), 0, &from, &size);
      if (length > 1) std::printf("got %.*s\n", static_cast<int>(length), text.data());
      if (length == 1) sendto(datagrams, text.data(), 1, 0, &from, size);
    }
  }
  _exit(0);
}

int OnDevice(int type, const std::string& device) {
  const int fd = socket(AF_INET, type, 0);
  if (setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, device.data(), device.size()) != 0)
    Die(device.c_str());
  return fd;
}

int Send(int fd, const sockaddr_in& address, const std::string& text) {
  if (!Connect(fd, address) || write(fd, text.data(), text.size()) < 0) Die("send");
  return 0;
}

int Reach(int type, const sockaddr_in& address) {
  const int fd = socket(AF_INET, type, 0);
  std::puts(Connect(fd, address) && RoundTrip(fd) ? "reached" : "shut out");
  return 0;
}

int Stream(const sockaddr_in& address, double seconds) {
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  if (!Connect(fd, address)) Die("connect");
  const timeval patience = {.tv_sec = 60};
  setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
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
  return 0;
}

int Echo(const sockaddr_in& address, int count) {
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  if (!Connect(fd, address)) Die("connect");
  const Clock::time_point start = Clock::now();
  for (int i = 0; i < count; ++i) {
    if (!RoundTrip(fd)) Die("echo");
  }
  std::printf("%.2f\n", SecondsSince(start) * 1e6 / count);
  return 0;
}

std::string BigEndian(uint64_t value, int bytes) {
  std::string text;
  while (bytes-- > 0) text += static_cast<char>(value >> (8 * bytes));
  return text;
}

std::string IpPacket(uint32_t from, uint32_t to, uint16_t port, const std::string& text) {
  const uint32_t length = 28 + text.size();
  uint32_t sum =
      0x4500 + length + 0x4011 + (from >> 16) + (from & 0xffff) + (to >> 16) + (to & 0xffff);
  while (sum > 0xffff) sum = (sum >> 16) + (sum & 0xffff);
  return BigEndian(0x4500, 2) + BigEndian(length, 2) + BigEndian(0x4011, 6) + BigEndian(~sum, 2) +
         BigEndian(from, 4) + BigEndian(to, 4) + BigEndian(port, 2) + BigEndian(port, 2) +
         BigEndian(length - 20, 2) + BigEndian(0, 2) + text;
}

int Tunnel(const std::vector<std::string>& words) {
  const sockaddr_in inner = Address(words[1], words[2]);
  const uint32_t to = ntohl(inner.sin_addr.s_addr);
  const uint64_t mac = (uint64_t{2} << 40) + std::stoul(words[6]) + to;
  const std::string packet = BigEndian(0x08000000, 4) + BigEndian(std::stoul(words[5]) << 8, 4) +
                             BigEndian(mac, 6) + BigEndian(mac + 1, 6) + BigEndian(0x0800, 2) +
                             IpPacket(to + 1, to, ntohs(inner.sin_port), words[3]);
  return Send(Bound(SOCK_DGRAM, words[7]), Address(words[1], words[4]), packet);
}

}  // namespace

int main(int argc, char** argv) {
  std::signal(SIGPIPE, SIG_IGN);
  const std::vector<std::string> words(argv + 1, argv + argc);
  const std::string command = words.empty() ? "" : words[0];
  if (command == "serve" && words.size() == 2) return Serve(words[1]);
  if ((command == "tcp" || command == "udp") && words.size() == 3) {
    return Reach(command == "tcp" ? SOCK_STREAM : SOCK_DGRAM, Address(words[1], words[2]));
  }
  if (command == "say" && words.size() == 5) {
    return Send(OnDevice(SOCK_DGRAM, words[4]), Address(words[1], words[2]), words[3]);
  }
  if (command == "stream" && words.size() == 4) {
    return Stream(Address(words[1], words[2]), std::stod(words[3]));
  }
  if (command == "echo" && words.size() == 4) {
    return Echo(Address(words[1], words[2]), std::stoi(words[3]));
  }
  if (command == "tunnel" && words.size() == 8) return Tunnel(words);
  std::fputs(kUsage, stderr);
  return 2;
}
