// The words of --network that choose a step's adapters.

#ifndef WIREUP_DRIVERS_FEDERATION_NETWORK_OPTION_H_
#define WIREUP_DRIVERS_FEDERATION_NETWORK_OPTION_H_

#include <cstdint>
#include <string>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/string_view.h"

namespace wireup::federation {

struct NetworkOption {
  // Of several words, the one that is earliest here wins.
  enum class Adapters : uint8_t { kNone, kAll, kFirst, kNamed };

  Adapters adapters = Adapters::kAll;
  std::string name;  // With kNamed; in lower case.
  bool bulk_transfer = false;
};

// Reads whole words in any letter case, and ignores those that mean nothing here, such as "us".
// A word names an adapter if it is in `adapter_names`, or is "sni" and a number.
NetworkOption ParseNetworkOption(absl::string_view text,
                                 const absl::flat_hash_set<std::string>& adapter_names);

}  // namespace wireup::federation

#endif  // WIREUP_DRIVERS_FEDERATION_NETWORK_OPTION_H_
