#ifndef WIREUP_PMI2_CORE_DEPARTURES_H_
#define WIREUP_PMI2_CORE_DEPARTURES_H_

#include <optional>

#include "pmi2/core/network.h"

namespace wireup::pmi {

// Of all the departures that a core hears of, the few that decide anything. Only those are passed
// on, so each link carries a handful however many ranks leave. Thread-compatible.
class Departures {
 public:
  // Whether this is news.
  bool Note(const proto::Departure& departure) {
    bool news = false;
    if (!earliest_ || departure.rounds_completed() < earliest_->rounds_completed() ||
        (departure.rounds_completed() == earliest_->rounds_completed() && earliest_->inferred() &&
         !departure.inferred())) {
      earliest_ = departure;
      news = true;
    }
    if (departure.abrupt() && (!abrupt_ || (abrupt_->expected() && !departure.expected()))) {
      abrupt_ = departure;
      news = true;
    }
    return news;
  }

  // Brings a new neighbour up to date.
  void SendTo(Network& network, LinkId link) const {
    if (earliest_) network.Send(link, Encode(DepartureMessage(*earliest_)));
    if (abrupt_) network.Send(link, Encode(DepartureMessage(*abrupt_)));
  }

  // No round after this one's last can finish.
  const std::optional<proto::Departure>& earliest() const { return earliest_; }

  const std::optional<proto::Departure>& abrupt() const { return abrupt_; }

 private:
  std::optional<proto::Departure> earliest_;
  std::optional<proto::Departure> abrupt_;
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_CORE_DEPARTURES_H_
