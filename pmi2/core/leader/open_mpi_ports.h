// Open MPI's two sides meet under keys that start with the port: one publishes "PORT:connect" and
// waits for "PORT:accept", and the other does the reverse. All such keys are kept by the step that
// opened the port.

#ifndef WIREUP_PMI2_CORE_LEADER_OPEN_MPI_PORTS_H_
#define WIREUP_PMI2_CORE_LEADER_OPEN_MPI_PORTS_H_

#include <cstdint>
#include <list>
#include <map>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "pmi2/core/leader/pmix_requests.h"

namespace wireup::pmi {

struct PortKey {
  std::string port;  // "JOB.RANK:TAG", in numbers.
  uint32_t job;
  std::string purpose;  // What follows the port.

  // Whether Open MPI 4 or 5 gives this PMIx namespace the port's job number.
  bool IsOf(absl::string_view name) const;
};

// Nothing unless the request publishes or looks up one such key.
std::optional<PortKey> FindPortKey(const proto::pmix::Request& request);

// Passes other steps' requests on, and lets one client at a time connect to a port. Otherwise the
// server could read one client's key, and another client the server's. Thread-compatible.
class PortQueues {
 public:
  // `requests` must outlive it.
  explicit PortQueues(PmixRequests& requests) : requests_(requests) {}

  void OnQuestion(LinkId from, const proto::Question& question);
  // Call it when a key may have been read.
  void Advance();
  void OnLinkGone(LinkId link);

 private:
  struct Client {
    LinkId link;
    proto::Question publish;
    bool admitted = false;
    bool has_looked_up = false;
  };

  PmixRequests& requests_;
  std::map<std::string, std::list<Client>> queues_;  // By port. None is empty.
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_CORE_LEADER_OPEN_MPI_PORTS_H_
