// What slurmctld has said about jobs. It is asked only when a call is about to be refused, and no
// call waits long for it. For the service's thread.

#ifndef WIREUP_DRIVERS_GUARD_JOB_BOOK_H_
#define WIREUP_DRIVERS_GUARD_JOB_BOOK_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "drivers/guard/cluster.h"
#include "drivers/guard/flow.h"
#include "drivers/guard/options.h"
#include "drivers/guard/worker.h"

namespace wireup::guard {

struct JobRecord {
  std::optional<JobDescription> description;  // Unset if slurmctld has not said.
  Openings openings;
  std::string problem;  // Why `openings` may lack what the job asked for.
};

// Waits for slurmctld.
JobRecord FetchJobRecord(const Cluster& cluster, const Options& options, uint32_t job_id);

class JobBook {
 public:
  // All three must outlive this.
  JobBook(const Cluster& cluster, const Options& options, Worker& worker)
      : cluster_(cluster), options_(options), worker_(worker) {}

  // Null if nobody has asked, or while an answer may still come soon.
  const JobRecord* Find(uint32_t job_id, bool ask);

  void ForgetUnused();

 private:
  struct Entry {
    JobRecord record = {.problem = "slurmctld does not answer"};
    Time patient_until;
    Time next_request;
    Time last_use;
  };

  const Cluster& cluster_;
  const Options& options_;
  Worker& worker_;
  std::map<uint32_t, Entry> entries_;
};

}  // namespace wireup::guard

#endif  // WIREUP_DRIVERS_GUARD_JOB_BOOK_H_
