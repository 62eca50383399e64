// Hands an agent and a leader whatever their peers might send. The input is a series of records:
// a byte that chooses the event and its link, a byte of length, and that much of a Message.

#include "pmi2/core/agent/agent.h"
#include "pmi2/core/leader/leader.h"

namespace wireup::pmi {
namespace {

constexpr LinkId kLeaderLink = 1;
constexpr LinkId kParentLink = 2;
constexpr LinkId kLinks = 8;

// Takes all that the cores do, and does none of it.
class Void final : public AgentHost, public LeaderHost {
 public:
  void Send(LinkId, const Frame&) override {}
  void Close(LinkId) override {}
  void Reply(int, absl::string_view, bool) override {}
  size_t UnreadBytes(int) const override { return 0; }
  std::string DescribeInterfaces() override { return ""; }
  LinkId DialLeader(const std::string&) override { return kLeaderLink; }
  void LookUp(const proto::Peer&) override {}
  LinkId DialNode(const proto::Peer&, const std::string&) override { return next_dialled_++; }
  void AcceptLinks(const std::string&, size_t) override {}
  void StopAccepting() override {}
  void EndTasks(absl::string_view) override {}
  void ReportFailure(absl::string_view) override {}
  void Report(absl::string_view) override {}
  void OnFailure() override {}
  void EndJob(absl::string_view, int) override {}
  std::string LaunchFailure(int rank) override { return rank == 4 ? "failed" : ""; }
  absl::StatusOr<LinkId> Launch(const proto::Spawn&, const std::vector<std::string>&) override {
    if (next_launcher_ > kLinks) return absl::UnavailableError("no more launchers");
    return next_launcher_++;
  }
  void KillLauncher(LinkId) override {}

 private:
  LinkId next_dialled_ = kParentLink;
  LinkId next_launcher_ = kLinks - 1;
};

class Cores {
 public:
  explicit Cores(uint8_t choices)
      : spec_{.id = "1.0",
              .nodes = {{"a", {0}}, {"b", {1}}, {"c", {2}}, {"d", {3}}, {"e", {4}}},
              .slots = {{"a", 3}, {"b", 2}},
              .policy = {2, 1, choices & 2, 1, (choices & 1) != 0, false, (choices & 4) != 0}},
        roster_(Roster::Create(spec_.nodes).value()),
        agent_(Job(choices), {"a", {{0}}}, *store_, host_),
        leader_(
            {Job(choices), "key", (choices & 8) != 0 ? kLinks : kNoLink, spec_.slots, spec_.policy},
            roster_, host_) {
    agent_.Start("invitation");
    agent_.OnTaskStarted(0, "");
    agent_.OnClientBytes(0, "cmd=init pmi_version=2\n");
  }

  void Play(uint8_t choice, absl::string_view bytes) {
    const LinkId link = 1 + choice % kLinks;
    const int event = choice / kLinks % 8;
    if (event == 0 || event == 1) return Deliver(event == 0, link, bytes);
    if (event == 2) return agent_.OnLinkLost(link, "lost", bytes.empty());
    if (event == 3) return leader_.OnLinkLost(link, "lost");
    if (event == 4) return bytes.empty() ? leader_.OnInvitedLink(link) : leader_.OnStepLink(link);
    if (event == 5) return leader_.OnLauncherExit(link, static_cast<int>(bytes.size()));
    if (event == 6) return agent_.OnClientBytes(0, bytes);
    for (LinkId tick = 0; tick < link * link; ++tick) {
      if (agent_.wants_ticks()) agent_.OnTick(/*suspended=*/false);
      if (leader_.wants_ticks()) leader_.OnTick();
    }
  }

 private:
  proto::Job Job(uint8_t choices) const {
    proto::Job job = DescribeJob(spec_, roster_).value();
    if ((choices & 8) != 0) job.mutable_spawn()->add_commands()->set_count(5);
    return job;
  }

  void Deliver(bool to_agent, LinkId link, absl::string_view bytes) {
    FrameDecoder decoder;
    decoder.Append(std::string{static_cast<char>(bytes.size()), 0, 0, 0});
    decoder.Append(bytes);
    proto::Message message;
    if (!decoder.Next(message).value_or(false)) return;
    DecodeLayout(message.assignment().layout()).IgnoreError();
    if (to_agent) return agent_.OnMessage(link, message);
    leader_.OnMessage(link, message);
  }

  Void host_;
  const JobSpec spec_;
  const Roster roster_;
  const std::unique_ptr<KeyStore> store_ = KeyStore::Create(1024).value();
  Agent agent_;
  Leader leader_;
};

}  // namespace
}  // namespace wireup::pmi

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size == 0) return 0;
  wireup::pmi::Cores cores(data[0]);
  absl::string_view rest(reinterpret_cast<const char*>(data) + 1, size - 1);
  while (rest.size() >= 2) {
    const absl::string_view bytes = rest.substr(2, static_cast<uint8_t>(rest[1]));
    cores.Play(rest[0], bytes);
    rest.remove_prefix(2 + bytes.size());
  }
  return 0;
}
