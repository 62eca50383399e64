// Finds the holders of sockets on a worker, many at a time, and remembers them. For the service's
// thread.

#ifndef WIREUP_DRIVERS_GUARD_HOLDERS_H_
#define WIREUP_DRIVERS_GUARD_HOLDERS_H_

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "drivers/guard/processes.h"
#include "drivers/guard/worker.h"
#include "drivers/net/sockets.h"

namespace wireup::guard {

class Holders {
 public:
  using Found = std::function<void(const Holder&)>;

  // `worker` must outlive this.
  Holders(std::set<uid_t> trusted, Worker& worker)
      : trusted_(std::move(trusted)), worker_(worker) {}

  // Null unless it has been found.
  const Holder* Known(const net::Socket& socket) const;

  // Calls `found`, at once if the holder is known. Under a flood it may never. A socket that has
  // been closed needs only its uid.
  void Find(const net::Socket& socket, Found found);

  void ForgetAllBut(const std::vector<net::Socket>& sockets);

 private:
  void StartSearch();

  std::set<uid_t> trusted_;
  Worker& worker_;
  std::map<uint64_t, Holder> known_;  // By cookie.
  std::vector<std::pair<net::Socket, Found>> wanted_;
  bool searching_ = false;
};

}  // namespace wireup::guard

#endif  // WIREUP_DRIVERS_GUARD_HOLDERS_H_
