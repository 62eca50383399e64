#include "drivers/net/table_watch.h"

#include <libmnl/libmnl.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netlink.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <array>
#include <utility>

#include "common/log.h"
#include "common/periodic_thread.h"
#include "common/status.h"
#include "drivers/net/detached.h"
#include "drivers/net/nftables.h"

namespace wireup::net {
namespace {

bool IsAddition(int type) {
  return type == NFT_MSG_NEWCHAIN || type == NFT_MSG_NEWRULE || type == NFT_MSG_NEWSET ||
         type == NFT_MSG_NEWSETELEM || type == NFT_MSG_NEWOBJ || type == NFT_MSG_NEWGEN;
}

// Reads all the kernel's reports. True if one is lost, or is more than an addition to a table.
bool ReadDeletions(int changes) {
  bool found = false;
  alignas(nlmsghdr) std::array<char, 8192> buffer;
  while (true) {
    int size = static_cast<int>(recv(changes, buffer.data(), buffer.size(), MSG_DONTWAIT));
    if (size < 0 && errno != ENOBUFS) return found;
    for (const auto* report = reinterpret_cast<const nlmsghdr*>(buffer.data());
         mnl_nlmsg_ok(report, size); report = mnl_nlmsg_next(report, &size)) {
      found |= !IsAddition(NFNL_MSG_TYPE(report->nlmsg_type));
    }
    found |= size != 0;
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<TableWatch>> TableWatch::Start(std::string family, std::string name,
                                                              std::function<absl::Status()> restore,
                                                              std::function<bool()> is_ours,
                                                              const char* chain) {
  std::unique_ptr<TableWatch> watch(new TableWatch);
  watch->stop_.reset(eventfd(0, EFD_CLOEXEC));
  watch->changes_.reset(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER));
  const sockaddr_nl group = {.nl_family = AF_NETLINK, .nl_groups = 1 << (NFNLGRP_NFTABLES - 1)};
  if (!watch->stop_.valid() || !watch->changes_.valid() ||
      bind(watch->changes_.get(), reinterpret_cast<const sockaddr*>(&group), sizeof(group)) != 0) {
    return ErrnoError("cannot watch nftables for changes");
  }
  watch->thread_ =
      StartBackgroundThread([self = watch.get(), family = std::move(family), name = std::move(name),
                             restore = std::move(restore), is_ours = std::move(is_ours), chain] {
        absl::Status status;
        do {
          // The question fails while slurmstepd has taken on the user's id, and is then asked
          // again.
          const absl::StatusOr<bool> intact = NftablesTableHasRules(family, name, chain);
          const absl::Status previous = std::exchange(status, intact.status());
          if (!intact.ok() || (*intact && (!is_ours || is_ours()))) continue;
          status = restore();
          if (status.ok()) {
            LogWarning("the nftables table ", name, " was flushed, and has been put back");
          } else if (status != previous) {
            LogError("cannot put back the flushed nftables table ", name, ": ", status.message());
          }
        } while (self->WaitForDeletion(status.ok() ? -1 : 1000));
      });
  return watch;
}

TableWatch::~TableWatch() {
  if (!thread_.joinable()) return;
  eventfd_write(stop_.get(), 1);
  thread_.join();
  CloseDetached(std::move(changes_));
}

bool TableWatch::WaitForDeletion(int timeout_milliseconds) const {
  std::array<pollfd, 2> events = {
      {{.fd = stop_.get(), .events = POLLIN}, {.fd = changes_.get(), .events = POLLIN}}};
  do {
    poll(events.data(), events.size(), timeout_milliseconds);
    if (events[0].revents != 0) return false;
  } while (!ReadDeletions(changes_.get()) && timeout_milliseconds < 0);
  return true;
}

}  // namespace wireup::net
