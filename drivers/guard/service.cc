#include "drivers/guard/service.h"

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <sched.h>

#include <array>
#include <chrono>
#include <csignal>
#include <ctime>
#include <set>
#include <string>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "common/file.h"
#include "common/log.h"
#include "common/status.h"
#include "drivers/guard/client.h"
#include "drivers/guard/commands.h"
#include "drivers/guard/handovers.h"
#include "drivers/guard/rules.h"
#include "drivers/net/table_keeper.h"

namespace wireup::guard {
namespace {

constexpr char kKeeperName[] = "guard";
constexpr char kRunningFile[] = "/run/wireup/guard/running";  // Locked by the service.
constexpr char kRefusalsFile[] = "/run/wireup/guard/refusals";
constexpr std::chrono::seconds kTidyPeriod(2);
constexpr int kPacketsAtOnce = 64;
constexpr int kDatagramsAtOnce = 128;
constexpr int kBusyWaitMilliseconds = 5;

// Only their sockets are looked at unasked. Any other user's become services when they are called.
constexpr uid_t kFirstOrdinaryUser = 1000;

// What must be open before the rules send anything here.
struct Sockets {
  UniqueFd owner;
  Link link;
  Queue queue;
  UniqueFd table;
  net::ClosedUdpSockets closed;

  static absl::StatusOr<Sockets> Open(uint16_t port) {
    ASSIGN_OR_RETURN(Link link, Link::Open(port));
    ASSIGN_OR_RETURN(Queue queue, Queue::Open());
    RETURN_IF_ERROR(net::CheckSocketListing());
    ASSIGN_OR_RETURN(net::ClosedUdpSockets closed, net::ClosedUdpSockets::Open());
    ASSIGN_OR_RETURN(UniqueFd owner, net::KeptSocket(kKeeperName));
    return Sockets{std::move(owner), std::move(link), std::move(queue), net::OpenSocketTable(),
                   std::move(closed)};
  }
};

// If this host cannot verify a credential of its own, the fault is not the other host's.
absl::StatusOr<std::string> VerifyOrExcuse(const Cluster& cluster, const std::string& credential) {
  absl::StatusOr<std::string> text = cluster.Verify(credential);
  if (text.ok()) return text;
  const absl::StatusOr<std::string> own = cluster.Sign(ProofText(0, {}, 0));
  if (own.ok() && cluster.Verify(*own).ok()) return text;
  return absl::UnavailableError(absl::StrCat("this node's ", text.status().message()));
}

class Service {
 public:
  Service(const Duty& duty, const Cluster& cluster, Sockets sockets)
      : cluster_(cluster),
        owner_(std::move(sockets.owner)),
        link_(std::move(sockets.link)),
        closed_(std::move(sockets.closed)),
        context_{.duty = duty,
                 .queue = std::move(sockets.queue),
                 .socket_table = std::move(sockets.table),
                 .table = Table(owner_.get()),
                 .asker = Asker(AskersMeans()),
                 .holders = Holders(duty.trusted, process_reader_)} {}

  absl::Status Start() {
    RETURN_IF_ERROR(context_.table.Install(context_.duty));
    return commands_.Listen();
  }

  [[noreturn]] void Run();

 private:
  Asker::Means AskersMeans() {
    return {.send = [this](const auto& route,
                           const auto& message) { link_.Send(route, Encode(message)); },
            .verify =
                [this](const std::string& credential, Asker::Verified done) {
                  signer_.Run([=, this] { return VerifyOrExcuse(cluster_, credential); },
                              std::move(done));
                }};
  }

  void TakePackets();
  void TakeClosedSockets();
  void ReadClaims();
  void Beat();
  void Tidy();

  const Cluster& cluster_;
  const UniqueFd owner_;
  const Link link_;
  const net::ClosedUdpSockets closed_;
  Worker process_reader_;
  Worker signer_;
  Worker controller_caller_;
  Context context_;
  Callers callers_{context_};
  JobBook jobs_{cluster_, context_.duty.options, controller_caller_};
  AdmittedFlows admitted_{context_.table};
  RefusalLog refusals_{kRefusalsFile};
  Judge judge_{context_, callers_, jobs_, admitted_, refusals_};
  Handovers handovers_{context_, callers_, judge_, admitted_};
  Responder responder_{context_, link_, cluster_, signer_, callers_, judge_, refusals_};
  Commands commands_{context_, cluster_, controller_caller_, refusals_, responder_};
  Time next_beat_;
  Time next_tidy_;
};

void Service::Run() {
  enum : uint8_t { kQueue, kIpv4, kIpv6, kClosed, kCommands, kFirstWorker };
  const std::array<Worker*, 3> workers = {&process_reader_, &signer_, &controller_caller_};
  std::array<pollfd, kFirstWorker + 3> events = {};
  const std::array<int, events.size()> fds = {
      context_.queue.fd(), link_.fds()[0],   link_.fds()[1],   closed_.fd(),
      commands_.fd(),      workers[0]->fd(), workers[1]->fd(), workers[2]->fd()};
  for (size_t i = 0; i < fds.size(); ++i) events[i] = {.fd = fds[i], .events = POLLIN};
  while (true) {
    if (Now() >= next_beat_) Beat();
    if (Now() >= next_tidy_) Tidy();
    const bool is_idle =
        judge_.is_idle() && handovers_.is_idle() && admitted_.is_idle() && context_.asker.is_idle();
    poll(events.data(), events.size(), is_idle ? kHeartbeatPeriod.count() : kBusyWaitMilliseconds);
    context_.asker.Advance(Now());
    if (events[kClosed].revents != 0) TakeClosedSockets();
    if (events[kCommands].revents != 0) commands_.Accept([this] { ReadClaims(); });
    for (size_t i = 0; i < workers.size(); ++i) {
      if (events[kFirstWorker + i].revents != 0) workers[i]->Deliver();
    }
    for (const pollfd& link : {events[kIpv4], events[kIpv6]}) {
      for (int i = 0; link.revents != 0 && i < kDatagramsAtOnce; ++i) {
        const std::optional<Datagram> datagram = Link::Receive(link.fd, link.revents);
        if (!datagram) break;
        responder_.OnDatagram(*datagram);
        judge_.Advance();
      }
    }
    judge_.Advance();
    handovers_.Advance();
    TakePackets();
  }
}

void Service::TakePackets() {
  for (int i = 0; i < kPacketsAtOnce; ++i) {
    const std::optional<Packet> packet = context_.queue.Next();
    if (!packet) {
      context_.queue_is_long = false;
      responder_.OnQueueEmpty();
      admitted_.OnQueueEmpty();
      return;
    }
    if (packet->is_leaving) {
      handovers_.OnPacket(*packet);
      handovers_.Advance();
    } else {
      judge_.OnPacket(*packet);
      judge_.Advance();
    }
  }
  context_.queue_is_long = true;
}

void Service::TakeClosedSockets() {
  const std::optional<std::set<uint16_t>> ports = closed_.TakePorts();
  if (!ports) return Tidy();
  for (const uint16_t port : *ports) admitted_.RevokePort(port);
}

void Service::ReadClaims() {
  const Claims earlier = std::exchange(context_.claims, Claims::Read());
  for (const auto& [port, uid] : context_.claims.windows()) {
    if (earlier.UserOfWindow(port) != uid) admitted_.RevokePort(port);
  }
}

void Service::Beat() {
  next_beat_ = Now() + kHeartbeatPeriod * 9 / 10;
  link_.Send({.remote = {net::IpAddress::FromIpv4(INADDR_LOOPBACK), context_.duty.options.port}},
             "");
  const absl::Status kept = net::StartTableKeeper(kKeeperName, owner_.get());
  if (!kept.ok()) LogError(kept.message());
}

void Service::Tidy() {
  next_tidy_ = Now() + kTidyPeriod;
  context_.addresses = OwnAddresses();
  ReadClaims();
  jobs_.ForgetUnused();
  const absl::StatusOr<std::vector<net::Socket>> sockets = net::ListReceivers();
  absl::Status status = refusals_.Save(std::time(nullptr));
  status.Update(sockets.status());
  if (!status.ok()) LogError(status.message());
  if (!sockets.ok()) return;
  admitted_.RevokeMoved(*sockets);
  context_.holders.ForgetAllBut(*sockets);

  std::set<Table::Port> services;
  std::set<Table::Port> others;
  std::set<uint16_t> tunnels;
  for (const net::Socket& socket : *sockets) {
    if (!kUserPorts.Contains(socket.port())) continue;
    const Holder* holder = context_.holders.Known(socket);
    if (holder == nullptr && socket.is_unconnected() &&
        (socket.uid() < kFirstOrdinaryUser || context_.duty.trusted.contains(socket.uid()))) {
      context_.holders.Find(socket, [this](const Holder& /*found*/) { next_tidy_ = {}; });
    }
    const bool is_service = holder != nullptr && !holder->is_guarded && socket.is_unconnected() &&
                            !context_.claims.UserOfWindow(socket.port());
    (is_service ? services : others).emplace(socket.protocol, socket.port());
    if (is_service && socket.protocol == IPPROTO_UDP && socket.uid() == 0 && !holder->is_process) {
      tunnels.insert(socket.port());
    }
  }
  // A job may have the same port on another address.
  for (const Table::Port& port : others) services.erase(port);
  context_.table.SetServices(services, tunnels);
}

// The lock lasts until the process ends, or runs another program.
absl::Status LockForGood(const char* path, int command) {
  struct flock lock = {.l_type = F_WRLCK};
  UniqueFd file(open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!file.valid() || fcntl(file.get(), command, &lock) != 0)
    return ErrnoError("cannot lock ", path);
  std::ignore = file.release();
  return absl::OkStatus();
}

}  // namespace

absl::Status EndService() {
  RETURN_IF_ERROR(MakeRunDirectory());
  while (true) {
    absl::Status locked = LockForGood(kRunningFile, F_SETLK);
    if (!absl::IsUnavailable(locked)) return locked;
    if (const pid_t earlier = net::HolderOfLock(kRunningFile); earlier > 0) kill(earlier, SIGKILL);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

absl::Status Serve(const Duty& duty, const Cluster& cluster,
                   const std::function<void()>& on_start) {
  RETURN_IF_ERROR(EndService());
  // A process that has ended closes its sockets a moment after its lock.
  absl::StatusOr<Sockets> sockets = Sockets::Open(duty.options.port);
  for (int i = 0; i < 100 && !sockets.ok(); ++i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    sockets = Sockets::Open(duty.options.port);
  }
  RETURN_IF_ERROR(sockets.status());
  // Never destroyed, since a worker may be waiting.
  Service& service = *new Service(duty, cluster, *std::move(sockets));
  RETURN_IF_ERROR(service.Start());
  on_start();
  if (duty.is_node()) RETURN_IF_ERROR(LockForGood(kGuardingFile, F_OFD_SETLKW));
  malloc_trim(0);

  // Ranks that spin on every CPU would otherwise delay each new connection.
  const sched_param priority = {.sched_priority = 1};
  if (sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK, &priority) != 0) {
    LogWarning(ErrnoError("calls will be slow on a busy node: SCHED_FIFO").message());
  }
  service.Run();
}

void Retire() {
  if (net::HolderOfLock(kRunningFile) == 0) net::EndTableKeeper(kKeeperName);
}

}  // namespace wireup::guard
