#include "drivers/federation/linux/diagnose.h"

#include <algorithm>
#include <set>
#include <utility>

#include "common/ranges.h"
#include "common/status.h"
#include "drivers/federation/linux/backend.h"
#include "drivers/guard/diagnose.h"
#include "drivers/net/sockets.h"

namespace wireup::federation {
namespace {

absl::Status CheckPorts(const Options& options, const std::vector<Node>& declared,
                        std::vector<NumberRange>& ranges) {
  std::set<std::pair<uint32_t, const std::vector<uint16_t>*>> seen;
  std::set<uint16_t> ports;
  for (const Node& node : declared) {
    for (uint32_t position = 0; position < node.adapters.size(); ++position) {
      const Adapter& adapter = node.adapters[position];
      if (!seen.emplace(position, adapter.windows.get()).second) continue;
      RETURN_IF_ERROR(WithContext(CheckWindowId(adapter.name, adapter.windows->back()), node.name));
      for (const uint16_t id : *adapter.windows) ports.insert(WindowPort(options, position, id));
    }
  }
  ranges = RangesOf(ports);
  if (std::none_of(ports.begin(), ports.end(), net::IsEphemeral)) return absl::OkStatus();
  return WithFix(absl::FailedPreconditionError("the kernel may hand them to any program"),
                 "try: sysctl net.ipv4.ip_local_reserved_ports=" + FormatRanges(ranges));
}

}  // namespace

Diagnosis DiagnoseLinux(const Options& options, const std::vector<Node>& declared) {
  Diagnosis diagnosis = guard::Diagnose({.port = options.guard_port});
  diagnosis.checks.push_back(
      {"ports of the windows", CheckPorts(options, declared, diagnosis.ports)});
  return diagnosis;
}

}  // namespace wireup::federation
