#include "drivers/guard/commands.h"

#include <sys/socket.h>

#include <array>
#include <chrono>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "common/file.h"
#include "common/hostlist.h"
#include "common/status.h"
#include "drivers/guard/client.h"
#include "drivers/guard/job_book.h"

namespace wireup::guard {
namespace {

// A client sends its command as soon as it has connected.
constexpr timeval kWaitForCommand = {.tv_usec = 200000};

}  // namespace

class Commands::Reply {
 public:
  explicit Reply(UniqueFd client) : client_(std::move(client)) {}
  ~Reply() {
    const std::string bytes = outcome.SerializeAsString();
    const int room = static_cast<int>(bytes.size()) + 4096;
    setsockopt(client_.get(), SOL_SOCKET, SO_SNDBUFFORCE, &room, sizeof(room));
    send(client_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  }

  proto::Outcome outcome;

 private:
  UniqueFd client_;
};

absl::Status Commands::Listen() {
  RETURN_IF_ERROR(RemoveFile(kCommandSocket.sun_path));
  listener_.reset(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (bind(fd(), reinterpret_cast<const sockaddr*>(&kCommandSocket), sizeof(kCommandSocket)) != 0 ||
      listen(fd(), SOMAXCONN) != 0) {
    return ErrnoError("cannot listen at ", kCommandSocket.sun_path);
  }
  return absl::OkStatus();
}

void Commands::Accept(const std::function<void()>& read_claims) {
  UniqueFd client(accept4(fd(), nullptr, nullptr, SOCK_CLOEXEC));
  setsockopt(client.get(), SOL_SOCKET, SO_RCVTIMEO, &kWaitForCommand, sizeof(kWaitForCommand));
  std::array<char, 64> bytes = {};
  const ssize_t size = recv(client.get(), bytes.data(), bytes.size(), 0);
  proto::Command command;
  // A step that was too slow to say so still needs its claim read.
  if (size <= 0 || !command.ParseFromArray(bytes.data(), static_cast<int>(size))) {
    command.set_kind(proto::Command::READ_CLAIMS);
  }
  const auto reply = std::make_shared<Reply>(std::move(client));
  reply->outcome.set_kind(command.kind());
  if (command.kind() == proto::Command::READ_CLAIMS) read_claims();
  if (command.kind() == proto::Command::LIST_JOBS) ListJobs(reply);
  if (command.kind() == proto::Command::ASK_CONTROLLERS) AskControllers(reply);
}

void Commands::ListJobs(const std::shared_ptr<Reply>& reply) {
  const auto describe = [this] {
    std::map<uint32_t, JobRecord> records;
    if (!context_.duty.guards_jobs) return records;
    const Processes processes(context_.duty.trusted);
    bool answers = true;  // If slurmctld is down, only one job waits for it.
    for (const uint32_t id : processes.job_ids()) {
      const Time start = Now();
      records[id] = answers ? FetchJobRecord(cluster_, context_.duty.options, id) : JobRecord();
      answers &= records[id].description || Now() < start + std::chrono::seconds(1);
    }
    return records;
  };
  worker_.Run(describe, [this, reply](const std::map<uint32_t, JobRecord>& records) {
    reply->outcome.mutable_dropped_messages()->insert(responder_.dropped().begin(),
                                                      responder_.dropped().end());
    for (const auto& [id, record] : records) {
      proto::Outcome::Job& job = *reply->outcome.add_jobs();
      Openings openings = context_.claims.OpeningsOf(id);
      openings.Add(record.openings);
      job.set_job_id(id);
      job.set_published(openings.text());
      job.set_refused(refusals_.CountOf(id));
      if (!record.description) continue;
      job.set_uid(record.description->uid);
      std::vector<std::string> others = record.description->nodes;
      std::erase(others, context_.duty.node_name);
      job.set_other_nodes(others.empty() ? "none" : RangedHostlist(others));
    }
  });
}

void Commands::AskControllers(const std::shared_ptr<Reply>& reply) {
  const auto resolve = [this] {
    std::map<std::string, std::vector<net::IpAddress>> addresses;
    if (!context_.duty.guards_jobs) return addresses;
    for (const std::string& name : cluster_.Controllers()) addresses[name] = net::Resolve(name);
    return addresses;
  };
  worker_.Run(resolve, [this, reply](const auto& addresses) {
    auto& problems = *reply->outcome.mutable_problem_by_controller();
    for (const auto& [name, found] : addresses) {
      problems[name] = "its name has no address";
      if (found.empty()) continue;
      // A question about a datagram that nobody has sent.
      proto::Message request;
      request.mutable_question()->set_to_many(true);
      *request.mutable_question()->mutable_flow() =
          ToProto({.source = {found.front()}, .destination = {found.front()}});
      context_.asker.Ask({.remote = {found.front(), context_.duty.options.port}}, request,
                         [reply, controller = name](const auto& answer) {
                           (*reply->outcome.mutable_problem_by_controller())[controller] =
                               std::string(answer.status().message());
                         });
    }
  });
}

}  // namespace wireup::guard
