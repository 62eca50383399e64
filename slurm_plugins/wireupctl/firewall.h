#ifndef WIREUP_SLURM_PLUGINS_WIREUPCTL_FIREWALL_H_
#define WIREUP_SLURM_PLUGINS_WIREUPCTL_FIREWALL_H_

#include <cstdint>
#include <string>

#include "absl/strings/string_view.h"
#include "common/ranges.h"

namespace wireup::wireupctl {

struct FirewallVerdict {
  // kDepends: on what the doctor cannot know, such as the other nodes' addresses.
  enum Kind : uint8_t { kAdmits, kDepends, kBlocks };

  Kind kind = kAdmits;
  std::string table;  // Unless it admits: the table and chain, such as "inet filter input".
};

// What this host's firewall does with another host's new call to `ports`. `ruleset` is what
// `nft --json list ruleset` prints, and `protocol` is "tcp" or "udp". Wireup's own tables are left
// out. Thread-safe.
FirewallVerdict JudgeFirewall(absl::string_view ruleset, const char* protocol, NumberRange ports);

}  // namespace wireup::wireupctl

#endif  // WIREUP_SLURM_PLUGINS_WIREUPCTL_FIREWALL_H_
