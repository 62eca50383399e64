// The doctor's trial of a node's libpmix: a job of two ranks, served by this program. It fails
// unless the host can give connections to libpmix, read its clients' requests, and answer in its
// place.

#ifndef WIREUP_PMI2_PMIX_HOST_TRIAL_H_
#define WIREUP_PMI2_PMIX_HOST_TRIAL_H_

#include "absl/status/status.h"

namespace wireup::pmi {

// With this as its only argument, the program is to call RunTrialRank.
inline constexpr char kTrialRankOption[] = "--trial-rank";

// `program` is the path of this one. The ranks and the leader write their errors themselves.
absl::Status RunTrial(const char* program);

absl::Status RunTrialRank();

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_PMIX_HOST_TRIAL_H_
