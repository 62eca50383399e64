#ifndef WIREUP_PMI2_PMIX_HOST_AGENT_LINK_H_
#define WIREUP_PMI2_PMIX_HOST_AGENT_LINK_H_

#include <pmix.h>

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "absl/strings/string_view.h"
#include "pmi2/core/messages.pb.h"
#include "pmi2/core/pmix.pb.h"
#include "pmi2/io/links.h"

namespace wireup::pmi {

// Data that may outgrow a message travels in pieces of this size.
inline constexpr size_t kPieceBytes = size_t{8} << 20;

using OnData = std::function<void(pmix_status_t, std::string data)>;
using OnResponse = std::function<void(pmix_status_t, const proto::pmix::Response&)>;

// The host's way to its agent, and through that to the job. Use it on the loop's thread only.
class AgentLink : private Links::Delegate {
 public:
  using OnAnswer = std::function<void(const proto::Answer&)>;

  // `on_message` gets all but answers. `loop` must outlive it.
  AgentLink(EventLoop& loop, UniqueFd socket,
            std::function<void(const proto::Message&)> on_message);

  void Send(const proto::Message& message) { links_.Send(link_, Encode(message)); }
  void Tell(proto::pmix::Event event, OnAnswer on_done = nullptr);
  void Ask(proto::Question question, OnAnswer on_answer);
  void AskLeader(const proto::pmix::Request& request, OnResponse done);
  // Ends the job.
  void Fail(absl::string_view cause) { Send(FailureMessage(cause, 1)); }

  // Call it after each turn of the loop. False once the agent has gone.
  bool Flush();

 private:
  uint64_t Await(OnAnswer on_answer);

  // Links::Delegate
  void OnMessage(LinkId link, const proto::Message& message) override;
  void OnLinkLost(LinkId, absl::string_view, bool) override { lost_ = true; }

  const std::function<void(const proto::Message&)> on_message_;
  Links links_;
  const LinkId link_;
  std::map<uint64_t, OnAnswer> awaited_;
  uint64_t last_id_ = 0;
  bool lost_ = false;
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_PMIX_HOST_AGENT_LINK_H_
