#ifndef WIREUP_PMI2_PMIX_FAKE_JOB_H_
#define WIREUP_PMI2_PMIX_FAKE_JOB_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "pmi2/core/agent/pmix_front_end.h"
#include "pmi2/core/leader/pmix_requests.h"

namespace wireup::pmi {

// A PmixFrontEnd with two tasks, whose questions go straight to the leader's PmixRequests. A test
// plays the host, and reads what came of it in the public fields.
class FakePmixJob final : private AgentServices, private PmixPort, private Network {
 public:
  FakePmixJob() { job_.set_id("7.0"); }

 private:
  proto::Job job_;
  const NodeFacts node_ = {"n1", {{0, 0}, {1, 0}}};
  const Layout layout_ = {{"n1"}, {0, 0}};
  std::map<uint64_t, AnswerHandler> asked_;
  uint64_t last_question_ = 0;

 public:
  std::set<std::string> running_jobs = {"7.0", "7.0-1"};
  std::vector<std::string> failures;
  std::vector<proto::Message> to_host;
  std::map<uint64_t, proto::Answer> answers_by_ticket;

  RankTable ranks{node_.tasks.size(), *this};
  PmixFrontEnd front_end{*this, ranks, *this, /*max_fence_bytes=*/1000};
  PmixRequests leader{*this, [this](const std::string& id) { return running_jobs.contains(id); }};

 private:
  // AgentServices
  const proto::Job& job() const override { return job_; }
  const NodeFacts& node() const override { return node_; }
  absl::StatusOr<const Layout*> layout() override { return &layout_; }
  void TellLeader(const proto::Message&) override {}
  void Fail(absl::string_view message, uint32_t) override { failures.emplace_back(message); }
  void Ask(proto::Question question, AnswerHandler on_answer) override {
    question.set_id(++last_question_);
    asked_[last_question_] = std::move(on_answer);
    leader.OnQuestion(1, question);
  }
  void Respond(uint64_t ticket, proto::Answer answer) override {
    answers_by_ticket[ticket] = std::move(answer);
  }

  // PmixPort
  void CompleteSetup(proto::pmix::Setup&) override {}
  void SendToHost(const proto::Message& message) override { to_host.push_back(message); }
  void OnHostStarted() override {}
  void OnHostReady() override {}
  void OnFileToRemove(absl::string_view) override {}
  void OnTaskLost(int task) override {
    ranks.MarkGone(task);
    ranks.Depart(task, std::nullopt);
  }

  // Network. It throws if a question is answered twice.
  void Send(LinkId, const Frame& frame) override {
    proto::Message message;
    message.ParseFromString(frame->substr(sizeof(uint32_t)));
    asked_.at(message.answer().id())(message.answer());
    asked_.erase(message.answer().id());
  }
  void Close(LinkId) override {}
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_PMIX_FAKE_JOB_H_
