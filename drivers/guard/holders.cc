#include "drivers/guard/holders.h"

#include <memory>

namespace wireup::guard {
namespace {

constexpr size_t kMaxWanted = 16384;

}  // namespace

const Holder* Holders::Known(const net::Socket& socket) const {
  const auto found = known_.find(socket.cookie());
  return found == known_.end() ? nullptr : &found->second;
}

void Holders::Find(const net::Socket& socket, Found found) {
  if (const Holder* holder = Known(socket)) return found(*holder);
  if (wanted_.size() < kMaxWanted) wanted_.emplace_back(socket, std::move(found));
  if (!searching_) StartSearch();
}

// A socket that comes during a search waits for the next, since its process may be newer.
void Holders::StartSearch() {
  searching_ = !wanted_.empty();
  if (!searching_) return;
  const auto batch = std::make_shared<decltype(wanted_)>(std::exchange(wanted_, {}));
  const auto search = [batch, trusted = trusted_] {
    Processes processes(trusted);
    std::vector<Holder> holders;
    for (const auto& [socket, found] : *batch) {
      holders.push_back(processes.HolderOf(socket.uid(), socket.info.idiag_inode));
    }
    return holders;
  };
  worker_.Run(search, [this, batch](const std::vector<Holder>& holders) {
    for (size_t i = 0; i < holders.size(); ++i) {
      const auto& [socket, found] = (*batch)[i];
      if (socket.is_held()) known_[socket.cookie()] = holders[i];
      found(holders[i]);
    }
    StartSearch();
  });
}

void Holders::ForgetAllBut(const std::vector<net::Socket>& sockets) {
  std::map<uint64_t, Holder> kept;
  for (const net::Socket& socket : sockets) kept.insert(known_.extract(socket.cookie()));
  known_ = std::move(kept);
}

}  // namespace wireup::guard
