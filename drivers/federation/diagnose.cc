#include "drivers/federation/diagnose.h"

#include <algorithm>
#include <memory>

#include "common/status.h"
#include "drivers/backend_choice.h"
#include "drivers/federation/linux/diagnose.h"
#include "drivers/federation/unloading.h"
#include "drivers/guard/options.h"

namespace wireup::federation {

absl::StatusOr<Diagnosis> Diagnose(const Settings& settings, const std::string& directory) {
  ASSIGN_OR_RETURN(Options options, ReadOptions(settings, VendorBuiltIn()));
  options.guard_port = guard::ReadOptions(settings).value_or(guard::Options()).port;
  ASSIGN_OR_RETURN(const AdapterConfig config, AdapterConfig::Read(directory));
  ASSIGN_OR_RETURN(const std::vector<Node> nodes, config.Nodes());
  // Making the vendor's backend checks its library's version. Only compute nodes have adapters.
  Diagnosis diagnosis = options.backend == kLinuxBackend
                            ? DiagnoseLinux(options, nodes)
                            : Diagnosis{.checks = {{"library", NewBackend(options).status()}}};
  diagnosis.backend = options.backend;
  for (const Node& node : nodes) {
    size_t windows = kMaxWindows;
    for (const Adapter& adapter : node.adapters)
      windows = std::min(windows, adapter.windows->size());
    diagnosis.max_tasks = std::max<uint32_t>(diagnosis.max_tasks, windows);
  }
  return diagnosis;
}

absl::StatusOr<std::string> Discover(const Settings& settings, const std::string& node,
                                     const std::string& address,
                                     const std::vector<std::string>& names) {
  if (names.size() > kMaxAdapters) {
    return absl::InvalidArgumentError(
        absl::StrCat("a node has at most ", kMaxAdapters, " adapters"));
  }
  ASSIGN_OR_RETURN(const Options options, ReadOptions(settings, VendorBuiltIn()));
  ASSIGN_OR_RETURN(const std::unique_ptr<Backend> backend, NewBackend(options));
  ASSIGN_OR_RETURN(const std::vector<Adapter> adapters, backend->Discover(address, names));
  std::string lines;
  for (const Adapter& adapter : adapters)
    absl::StrAppend(&lines, AdapterConfigLine(node, adapter), "\n");
  return lines;
}

}  // namespace wireup::federation
