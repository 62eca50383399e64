#include "pmi2/io/inquiry.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "common/net/address.h"
#include "common/status.h"
#include "pmi2/io/links.h"

namespace wireup::pmi {
namespace {

// Connecting a UDP socket sends nothing. It only chooses the route.
absl::StatusOr<std::string> AddressFacing(const std::string& host) {
  ASSIGN_OR_RETURN(const std::vector<Endpoint> endpoints, Resolve(host, /*port=*/9));
  for (Endpoint endpoint : endpoints) {
    const UniqueFd probe(socket(endpoint.address.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    auto* address = reinterpret_cast<sockaddr*>(&endpoint.address);
    if (connect(probe.get(), address, endpoint.size) == 0 &&
        getsockname(probe.get(), address, &endpoint.size) == 0) {
      return net::AddressText(endpoint.address);
    }
  }
  return ErrnoError("no route to ", host);
}

struct Receiver final : Links::Delegate {
  void OnMessage(LinkId /*link*/, const proto::Message& message) override {
    if (message.has_job_status()) result = message.job_status();
  }
  void OnLinkLost(LinkId /*link*/, absl::string_view /*cause*/, bool /*was_up*/) override {}

  std::optional<absl::StatusOr<proto::JobStatus>> result;
};

}  // namespace

absl::StatusOr<proto::JobStatus> Inquire(const std::string& leader_host, PortRange ports,
                                         std::chrono::milliseconds timeout, bool wants_nodes,
                                         const std::function<void(std::string inquiry)>& deliver) {
  proto::Inquiry inquiry;
  ASSIGN_OR_RETURN(*inquiry.mutable_address(), AddressFacing(leader_host));
  ASSIGN_OR_RETURN(*inquiry.mutable_key(), NewLinkKey());
  ASSIGN_OR_RETURN(Listener listener, Listen(ports));
  inquiry.set_wants_nodes(wants_nodes);
  inquiry.set_port(listener.port);

  ASSIGN_OR_RETURN(const auto loop, EventLoop::Create());
  Receiver receiver;
  Links links(*loop, receiver, /*timeout_seconds=*/2, 2 * kMaxMessageBytes);
  RETURN_IF_ERROR(links.Accept(std::move(listener.fd), {inquiry.key()}, {}));
  loop->After(timeout, [&] {
    if (!receiver.result) receiver.result = absl::DeadlineExceededError("no answer");
  });
  loop->Start([&] { return !receiver.result; },
              [&](const char* what) { receiver.result = absl::InternalError(what); });
  deliver(inquiry.SerializeAsString());
  loop->Join();
  return *std::move(receiver.result);
}

std::vector<std::string> CallSteps(std::vector<OtherStep> steps,
                                   const std::vector<std::string>& known, proto::Inquiry call) {
  steps.resize(std::min(steps.size(), kMaxCalledSteps));
  std::vector<std::string> called;
  for (const OtherStep& step : steps) {
    if (std::ranges::count(known, step.name) > 0) continue;
    const absl::StatusOr<std::string> address = AddressFacing(step.launcher_host);
    if (!address.ok()) continue;
    call.set_address(*address);
    call.set_called_step(step.name);
    if (step.deliver(call.SerializeAsString())) called.push_back(step.name);
  }
  return called;
}

}  // namespace wireup::pmi
