#include "drivers/guard/refusal_query.h"

#include <poll.h>

#include <array>
#include <optional>

#include "common/status.h"
#include "drivers/guard/link.h"

namespace wireup::guard {
namespace {

constexpr int kRounds = 4;
constexpr int kSilenceMilliseconds = 1000;
constexpr int kPauseMilliseconds = 1;

}  // namespace

absl::StatusOr<std::map<std::string, proto::Refusals>> FetchRefusals(
    const JobDescription& job, const std::map<std::string, net::Endpoint>& guards) {
  ASSIGN_OR_RETURN(const Link link, Link::Open(/*port=*/0));
  std::map<uint64_t, std::string> node_by_nonce;
  std::map<std::string, proto::Refusals> replies;
  const auto receive = [&](int patience) {
    std::array<pollfd, 2> events = {{{link.fds()[0], POLLIN}, {link.fds()[1], POLLIN}}};
    while (replies.size() < guards.size() && poll(events.data(), events.size(), patience) > 0) {
      for (const pollfd& event : events) {
        const std::optional<Datagram> datagram = Link::Receive(event.fd, event.revents);
        if (!datagram || !datagram->message || !datagram->message->has_refusals()) continue;
        const auto node = node_by_nonce.find(datagram->message->nonce());
        if (node != node_by_nonce.end()) replies[node->second] = datagram->message->refusals();
      }
    }
  };
  proto::Message request;
  request.mutable_refusals_query()->set_owner(job.uid);
  request.mutable_refusals_query()->mutable_job_ids()->Add(job.components.begin(),
                                                           job.components.end());
  for (int round = 0; round < kRounds; ++round) {
    for (const auto& [node, guard] : guards) {
      if (replies.contains(node)) continue;
      request.set_nonce(Unguessable());
      node_by_nonce[request.nonce()] = node;
      link.Send({.remote = guard}, Encode(request));
      // All answers at once would overflow the socket.
      receive(kPauseMilliseconds);
    }
    receive(kSilenceMilliseconds);
  }
  return replies;
}

}  // namespace wireup::guard
