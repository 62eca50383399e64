#ifndef WIREUP_PMI2_PMIX_HOST_PROCESS_H_
#define WIREUP_PMI2_PMIX_HOST_PROCESS_H_

#include <sys/types.h>

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "common/unique_fd.h"
#include "pmi2/io/event_loop.h"

namespace wireup::pmi {

// The descriptors with which the host process starts.
inline constexpr int kHostLinkFd = 0;         // A link to the agent.
inline constexpr int kHostConnectionsFd = 3;  // Each message brings one client's connection.

// Both ends are on one machine, so this only bounds how long a closing link is kept.
inline constexpr int kHostLinkTimeoutSeconds = 1;

// A running wireup-pmix, as its agent sees it. Use it on the loop's thread, or after that has
// ended.
class HostProcess {
 public:
  // `loop` must outlive it. The program itself becomes `user`, so that this user can never trace
  // it.
  static absl::StatusOr<std::unique_ptr<HostProcess>> Start(EventLoop& loop,
                                                            const std::string& path, uid_t user,
                                                            gid_t group);

  // Gives it a moment to exit, which it does when its link closes, and then kills it.
  ~HostProcess();

  pid_t id() const { return id_; }
  UniqueFd TakeLink() { return std::move(link_); }

  // False if it cannot take one now.
  bool PassConnection(int connection);

  // Once its link has closed: "exited with status 127: " and the last that it wrote.
  std::string DescribeEnd();

 private:
  HostProcess() = default;
  void ReadOutput();

  pid_t id_ = 0;
  UniqueFd process_;  // A pidfd.
  UniqueFd link_;
  UniqueFd connections_;
  std::unique_ptr<EventLoop::Watch> output_;
  std::string last_output_;
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_PMIX_HOST_PROCESS_H_
