// The calls that this node has refused. Each user's last ones are kept, so a flood against one user
// pushes out nothing of another's. Thread-compatible.

#ifndef WIREUP_DRIVERS_GUARD_REFUSAL_LOG_H_
#define WIREUP_DRIVERS_GUARD_REFUSAL_LOG_H_

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <string>

#include "absl/status/status.h"
#include "drivers/guard/guard.pb.h"

namespace wireup::guard {

class RefusalLog {
 public:
  static constexpr size_t kMaxForUser = 200;
  static constexpr int64_t kKeepSeconds = 86400;

  // Starts with what Save() has left at `path`.
  explicit RefusalLog(std::string path);

  // One like an earlier one only adds to its count.
  void Add(proto::Refusal refusal);

  // Those of the owner's that may concern the jobs, oldest first.
  proto::Refusals Find(const proto::Message::RefusalsQuery& query) const;
  uint64_t CountOf(uint32_t job_id) const;

  // Forgets what is old at `now`, and writes the file if anything has changed.
  absl::Status Save(int64_t now);

 private:
  std::string path_;
  std::map<uid_t, std::list<proto::Refusal>> by_owner_;
  std::map<uint32_t, uint64_t> count_by_job_;
  bool changed_ = false;
};

}  // namespace wireup::guard

#endif  // WIREUP_DRIVERS_GUARD_REFUSAL_LOG_H_
