// What a node's adapters can do, in the terms of the vendor's library. The waits, retries and
// rollback around these calls are in node.h, and the same for every backend.

#ifndef WIREUP_DRIVERS_FEDERATION_BACKEND_H_
#define WIREUP_DRIVERS_FEDERATION_BACKEND_H_

#include <sys/types.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "drivers/federation/adapter_config.h"
#include "drivers/federation/job_info.h"

namespace wireup::federation {

// A step's windows on one adapter of this node.
struct LocalWindows {
  std::string adapter;
  uint32_t position = 0;  // Of the adapter among the node's.
  std::vector<uint16_t> ids;
  uint16_t key = 0;
  uid_t uid = 0;
};

// One of a step's tables, as this node sees it.
struct LocalTable {
  const Step* step = nullptr;
  int index = 0;  // Among the step's tables.
  int node = 0;   // This node, among the step's.
  LocalWindows windows;
  pid_t manager_pid = 0;

  const Table& table() const { return step->info.tables[index]; }
  const proto::Endpoint& endpoint() const { return step->details.nodes(node).endpoints(index); }
};

// Where a task is: the last two columns of the table that tasks read.
struct Location {
  std::string address;
  uint32_t port = 0;
};

// Whether some adapter of `node` is declared without an address of its own.
inline bool NeedsSlurmAddress(const proto::StepNode& node) {
  return std::ranges::any_of(node.endpoints(),
                             [](const auto& each) { return each.address().empty(); });
}

// Thread-compatible. Several processes of a node use the adapters at once.
class Backend {
 public:
  virtual ~Backend() = default;

  // Checks the table against what the node really has, and says where each task is.
  virtual absl::StatusOr<std::vector<Location>> Locate(const LocalTable& table) = 0;

  // OK if the window is unloaded. Otherwise says what state it is in, or why that is unknown.
  virtual absl::Status CheckUnloaded(const LocalWindows& windows, uint16_t id) = 0;

  // Just before Load(): replaces each local window that some other program is using with a spare
  // one, in both arguments. The other nodes go on addressing the first.
  virtual absl::Status ReplaceBusyWindows(LocalTable& /*table*/,
                                          std::vector<Location>& /*locations*/) {
    return absl::OkStatus();
  }

  // How many steps use bulk transfer on the adapter.
  virtual absl::StatusOr<size_t> BulkSteps(const std::string& adapter) = 0;

  // Loads all of the table's local windows, or none. `locations` are those from Locate().
  virtual absl::Status Load(const LocalTable& table, const std::vector<Location>& locations) = 0;

  // Fails while a process uses the window.
  virtual absl::Status Unload(const LocalWindows& windows, uint16_t id) = 0;

  // Unloads the window by force, ending the user's processes that use it.
  virtual absl::Status Clean(const LocalWindows& windows, uint16_t id) = 0;

  // Follows when all of a table's windows have been unloaded.
  virtual absl::Status ForgetTable(const LocalWindows& /*windows*/) { return absl::OkStatus(); }

  // The windows that are loaded with `key`, if the backend can tell that without their record.
  virtual std::vector<LocalWindows> LoadedWith(uint16_t /*key*/) { return {}; }

  // Cleans every window of an adapter, whoever has it, and goes on after errors.
  virtual absl::Status CleanAdapter(const std::string& adapter, uint32_t position) = 0;

  // This machine's adapters, as federation.conf should declare them. What `names` name is up to
  // the backend; with none, it chooses.
  virtual absl::StatusOr<std::vector<Adapter>> Discover(const std::string& slurm_address,
                                                        const std::vector<std::string>& names) = 0;
};

// Defined by vendor/backend.cc, or by vendor/absent.cc in a build without libntbl.
bool VendorBuiltIn();
absl::StatusOr<std::unique_ptr<Backend>> NewVendorBackend();
// The size of the description in job info, which the vendor's header decides.
size_t DescriptionBytes();

}  // namespace wireup::federation

#endif  // WIREUP_DRIVERS_FEDERATION_BACKEND_H_
