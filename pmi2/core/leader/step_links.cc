#include "pmi2/core/leader/step_links.h"

#include <utility>

namespace wireup::pmi {
namespace {

constexpr int kGreetingTicks = 5 * kTicksPerSecond;

}  // namespace

uint64_t StepLinks::Search() {
  wanted_ = begun_ + 1;
  SearchIfDue();
  return wanted_;
}

void StepLinks::SearchIfDue() {
  if (wanted_ == begun_ || called_ < begun_ || resting_) return;
  std::vector<std::string> known = {job_.id()};
  for (const auto& [link, peer] : links_) known.push_back(peer.step);
  for (const auto& [step, ticks] : awaited_) known.push_back(step);
  ++begun_;
  resting_ = host_.CallSteps(known);
  if (!resting_) called_ = begun_;
}

void StepLinks::OnStepsCalled(const std::vector<std::string>& steps) {
  called_ = begun_;
  for (const std::string& step : steps) awaited_[step] = kGreetingTicks;
  for (const auto& [link, peer] : links_) awaited_.erase(peer.step);
  SearchIfDue();
}

// A call can come through several nodes.
void StepLinks::OnCall(const proto::Inquiry& call) {
  if (call.calling_step() == job_.id() || ByJob().contains(call.calling_step())) return;
  const LinkId link = host_.DialStep(call);
  if (link == kNoLink) return;
  links_[link] = {call.calling_step(), call.calling_step()};
  awaited_.erase(call.calling_step());
  proto::Message message;
  message.mutable_step_greeting()->set_id(job_.id());
  message.mutable_step_greeting()->set_called_step(call.called_step());
  host_.Send(link, Encode(message));
}

void StepLinks::OnGreeting(LinkId link, const proto::StepGreeting& greeting) {
  links_[link] = {greeting.id(), greeting.called_step()};
  awaited_.erase(greeting.called_step());
}

std::optional<std::string> StepLinks::Forget(LinkId link) {
  std::string job = std::move(links_.extract(link).mapped().job);
  if (job.empty() || ByJob().contains(job)) return std::nullopt;
  return job;
}

void StepLinks::OnTick() {
  resting_ = false;
  SearchIfDue();
  for (auto& [step, ticks] : awaited_) --ticks;
  std::erase_if(awaited_, [](const auto& entry) { return entry.second == 0; });
}

std::map<std::string, LinkId> StepLinks::ByJob() const {
  std::map<std::string, LinkId> links;
  for (const auto& [link, peer] : links_) {
    if (!peer.job.empty()) links.emplace(peer.job, link);
  }
  return links;
}

void StepLinks::SendToAll(const proto::Message& message) const {
  const Frame frame = Encode(message);
  for (const auto& [link, peer] : links_) host_.Send(link, frame);
}

}  // namespace wireup::pmi
