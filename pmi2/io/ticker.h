#ifndef WIREUP_PMI2_IO_TICKER_H_
#define WIREUP_PMI2_IO_TICKER_H_

#include <functional>
#include <utility>

#include "pmi2/core/network.h"
#include "pmi2/io/event_loop.h"

namespace wireup::pmi {

// Gives a core its ticks, and only while it wants them. Ticks that fall due while the process is
// stopped are not made up for. Use it on the loop's thread only.
class Ticker {
 public:
  Ticker(EventLoop& loop, std::function<void()> tick) : loop_(loop), tick_(std::move(tick)) {}

  // Call it after each turn of the loop.
  void Update(bool wanted) {
    if (!wanted || std::exchange(armed_, true)) return;
    loop_.After(kTickInterval, [this] {
      armed_ = false;
      tick_();
    });
  }

 private:
  EventLoop& loop_;
  std::function<void()> tick_;
  bool armed_ = false;
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_IO_TICKER_H_
