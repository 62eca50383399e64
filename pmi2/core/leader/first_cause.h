#ifndef WIREUP_PMI2_CORE_LEADER_FIRST_CAUSE_H_
#define WIREUP_PMI2_CORE_LEADER_FIRST_CAUSE_H_

#include <optional>

#include "pmi2/core/messages.pb.h"

namespace wireup::pmi {

// Remembers the first rank that left without finalize. Its peers often crash or abort because of
// that, and the user wants to hear of the cause. Thread-compatible.
class FirstCause {
 public:
  void Note(const proto::Departure& departure) {
    if (!departure.without_finalize() || departure.expected()) return;
    if (departure.program() == 0 && !task_) task_ = departure;
    if (departure.program() > lost_program_.program()) lost_program_ = departure;
  }

  // `failure` with the message and status of its cause, if it has an earlier one.
  std::optional<proto::Failure> Explain(const proto::Failure& failure) const {
    const bool in_lost_program =
        failure.program() > 0 && failure.program() <= lost_program_.program();
    if (failure.effect().empty() || (!task_ && !in_lost_program)) return std::nullopt;
    const proto::Departure& cause = task_ ? *task_ : lost_program_;
    proto::Failure explained;
    explained.set_message(cause.description() + failure.effect());
    explained.set_exit_status(cause.exit_status());
    return explained;
  }

  // The first whose task, and not only its program, has gone.
  const std::optional<proto::Departure>& task() const { return task_; }

 private:
  std::optional<proto::Departure> task_;
  proto::Departure lost_program_;
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_CORE_LEADER_FIRST_CAUSE_H_
