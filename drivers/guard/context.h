// What the parts of the service share. Each part keeps a reference to it, and all are for the
// service's thread.

#ifndef WIREUP_DRIVERS_GUARD_CONTEXT_H_
#define WIREUP_DRIVERS_GUARD_CONTEXT_H_

#include "drivers/guard/asker.h"
#include "drivers/guard/claims.h"
#include "drivers/guard/holders.h"
#include "drivers/guard/options.h"
#include "drivers/guard/own_addresses.h"
#include "drivers/guard/queue.h"
#include "drivers/guard/table.h"
#include "drivers/net/sockets.h"

namespace wireup::guard {

struct Context {
  const Duty duty;
  const Queue queue;
  const UniqueFd socket_table;
  Table table;
  Asker asker;
  Holders holders;
  OwnAddresses addresses;
  Claims claims;
  bool queue_is_long = false;
};

}  // namespace wireup::guard

#endif  // WIREUP_DRIVERS_GUARD_CONTEXT_H_
