#ifndef WIREUP_PMI2_TORCH_VARIABLES_H_
#define WIREUP_PMI2_TORCH_VARIABLES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "pmi2/core/layout.h"
#include "wireup/node_agent.h"

namespace wireup::pmi {

// What PyTorch's init_process_group and torchrun read. Immutable.
class TorchVariables {
 public:
  // `address` and `port` are where rank 0 will listen. `own_rank` is any of this node's.
  TorchVariables(const Layout& layout, int own_rank, std::string address, uint16_t port);

  void AddTo(TaskSetup& setup, int rank) const;

 private:
  const std::string address_;
  const uint16_t port_;
  const size_t size_;
  size_t node_rank_ = 0;
  std::vector<int> local_ranks_;
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_TORCH_VARIABLES_H_
