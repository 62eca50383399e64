#ifndef WIREUP_PMI2_CORE_DEPARTURES_H_
#define WIREUP_PMI2_CORE_DEPARTURES_H_

#include <optional>

#include "pmi2/core/network.h"

namespace wireup::pmi {

// How long the other ranks have to end by themselves after an orderly exit without finalize.
inline constexpr int kExitGraceTicks = 10 * kTicksPerSecond;

// Of all the departures that a core hears of, the few that decide anything. Only those are passed
// on, so each link carries a handful however many ranks leave. Thread-compatible.
class Departures {
 public:
  // Whether it is now one of those.
  bool Note(const proto::Departure& departure) {
    if (departure.program() != 0) {
      if (lost_program_ && lost_program_->program() >= departure.program()) return false;
      lost_program_ = departure;
      return true;
    }
    bool news = false;
    if (!earliest_ || departure.rounds_completed() < earliest_->rounds_completed() ||
        (departure.rounds_completed() == earliest_->rounds_completed() && earliest_->inferred() &&
         !departure.inferred())) {
      earliest_ = departure;
      news = true;
    }
    if (departure.without_finalize() &&
        (!most_urgent_ || Urgency(departure) > Urgency(*most_urgent_))) {
      most_urgent_ = departure;
      news = true;
    }
    return news;
  }

  // Brings a new neighbour up to date.
  void SendTo(Network& network, LinkId link) const {
    for (const auto* departure : {&earliest_, &most_urgent_, &lost_program_}) {
      if (*departure) network.Send(link, Encode(DepartureMessage(**departure)));
    }
  }

  // The one that had completed the fewest rounds. No later round can finish.
  const std::optional<proto::Departure>& earliest() const { return earliest_; }

  // The most urgent of those that did not finalize.
  const std::optional<proto::Departure>& most_urgent() const { return most_urgent_; }

  // The latest program that has ended without finalize in a task that lives on. It matters only to
  // ranks that are not yet in a later one. The two above are never such.
  const std::optional<proto::Departure>& lost_program() const { return lost_program_; }

 private:
  static int Urgency(const proto::Departure& departure) {
    if (departure.expected()) return 0;
    return departure.no_sign_of_crash() ? 1 : 2;
  }

  std::optional<proto::Departure> earliest_;
  std::optional<proto::Departure> most_urgent_;
  std::optional<proto::Departure> lost_program_;
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_CORE_DEPARTURES_H_
