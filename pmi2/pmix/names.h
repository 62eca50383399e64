// How jobs are called in PMIx. The agent and the host process must agree on it.

#ifndef WIREUP_PMI2_PMIX_NAMES_H_
#define WIREUP_PMI2_PMIX_NAMES_H_

#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "pmi2/core/messages.pb.h"

namespace wireup::pmi {

inline constexpr char kServerNamespace[] = "wireup-server";

// The namespaces of a job and of all that it spawned: "wireup.7.0@1" for the job 7.0, and
// "wireup.7.0@2" for its first spawn, 7.0-1. Open MPI hashes what precedes the "@" to 16 bits but
// keeps the number, so no two of them collide. Other steps' are named alike. Thread-compatible.
class Namespaces {
 public:
  // `job` is any one of them.
  explicit Namespaces(const proto::Job& job);

  std::string OfJob(absl::string_view job) const;
  // Nothing for a namespace of some other launcher.
  std::optional<std::string> JobOf(absl::string_view name) const;

 private:
  std::string first_job_;
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_PMIX_NAMES_H_
