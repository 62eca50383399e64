#include "drivers/guard/job_book.h"

#include <chrono>
#include <utility>

namespace wireup::guard {
namespace {

constexpr std::chrono::seconds kPatience(1);
constexpr std::chrono::seconds kPauseAfterFailure(2);
constexpr std::chrono::minutes kKeepUnused(10);

}  // namespace

JobRecord FetchJobRecord(const Cluster& cluster, const Options& options, uint32_t job_id) {
  absl::StatusOr<JobDescription> description = cluster.DescribeJob(job_id);
  if (!description.ok()) return {.problem = std::string(description.status().message())};
  JobRecord record = {.description = *std::move(description)};
  for (const std::string& network : record.description->networks) {
    const absl::StatusOr<Openings> openings = ParseNetwork(network, options);
    if (openings.ok()) {
      record.openings.Add(*openings);
    } else {
      record.problem = std::string(openings.status().message());
    }
  }
  return record;
}

const JobRecord* JobBook::Find(uint32_t job_id, bool ask) {
  if (!ask && !entries_.contains(job_id)) return nullptr;
  const Time now = Now();
  Entry& entry =
      entries_.try_emplace(job_id, Entry{.patient_until = now + kPatience}).first->second;
  entry.last_use = now;
  if (now >= entry.next_request) {
    entry.next_request = Time::max();
    worker_.Run([this, job_id] { return FetchJobRecord(cluster_, options_, job_id); },
                [this, job_id](const JobRecord& record) {
                  const Time again = record.description ? Time::max() : Now() + kPauseAfterFailure;
                  entries_[job_id] = {.record = record, .next_request = again, .last_use = Now()};
                });
  }
  return now < entry.patient_until ? nullptr : &entry.record;
}

void JobBook::ForgetUnused() {
  std::erase_if(entries_,
                [](const auto& each) { return Now() > each.second.last_use + kKeepUnused; });
}

}  // namespace wireup::guard
