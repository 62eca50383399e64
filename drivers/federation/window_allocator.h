#ifndef WIREUP_DRIVERS_FEDERATION_WINDOW_ALLOCATOR_H_
#define WIREUP_DRIVERS_FEDERATION_WINDOW_ALLOCATOR_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "drivers/federation/adapter_config.h"
#include "drivers/federation/job_info.h"

namespace wireup::federation {

// A step and the windows that it still has.
struct Allocation {
  std::shared_ptr<const Step> step;
  absl::flat_hash_set<uint32_t> released_nodes;  // Indices in step->details.nodes().
};

// Which step has which key and windows. What is in use is kept apart from what is declared, so
// the hardware can change under running steps. Each call's cost follows the step's size, not the
// cluster's. No I/O. Thread-compatible.
class WindowAllocator {
 public:
  // Of several nodes with one name, the first counts.
  void SetNodes(std::vector<Node> nodes);

  // Chooses a key and windows for a step whose node `i` runs the tasks `tasks[i]`, but takes
  // nothing: Hold() does. Unavailable means that it would fit once other steps have ended.
  absl::StatusOr<Step> Plan(absl::string_view network, absl::Span<const std::string> nodes,
                            absl::Span<const std::vector<uint32_t>> tasks) const;

  // Takes the step's key and windows, or nothing if another step has any of them. The step must
  // have tables. Later keys are chosen from after this one.
  absl::Status Hold(Allocation allocation);

  // NotFound if the step has a node, adapter or window that is not declared.
  absl::Status CheckDeclared(const Step& step) const;

  // Null unless this very step is held: another step with the same key does not count.
  const Allocation* Find(StepIdentity step) const;
  const Allocation* Find(const Step& step) const {
    return Find(StepIdentity{step.info.key, step.details.serial()});
  }

  // Gives back a step's windows on the named nodes, and with the last of them its key.
  void Release(const Step& step, absl::Span<const std::string> nodes);
  void Release(const Step& step);

  const absl::flat_hash_map<uint16_t, Allocation>& allocations() const { return allocations_; }

  uint16_t next_key() const { return next_key_; }
  void set_next_key(uint32_t counter);

 private:
  struct Usage {
    std::string adapter;
    std::vector<bool> busy;  // By window id.
    int bulk_steps = 0;

    bool IsBusy(uint16_t window) const { return window < busy.size() && busy[window]; }
  };

  const Usage& UsageOf(absl::string_view node, absl::string_view adapter) const;
  absl::StatusOr<uint16_t> FreeKey() const;
  absl::Status CheckFree(const Allocation& allocation) const;
  // Takes or frees the step's windows on all nodes but those in `skipped`.
  void SetBusy(const Step& step, const absl::flat_hash_set<uint32_t>& skipped, bool busy);

  absl::flat_hash_map<std::string, Node> nodes_;
  absl::flat_hash_set<std::string> adapter_names_;
  absl::flat_hash_map<std::string, std::vector<Usage>> usage_;
  absl::flat_hash_map<uint16_t, Allocation> allocations_;
  uint16_t next_key_ = 1;
};

}  // namespace wireup::federation

#endif  // WIREUP_DRIVERS_FEDERATION_WINDOW_ALLOCATOR_H_
