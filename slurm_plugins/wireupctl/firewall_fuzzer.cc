#include <cstddef>
#include <cstdint>

#include "slurm_plugins/wireupctl/firewall.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  wireup::wireupctl::JudgeFirewall({reinterpret_cast<const char*>(data), size}, "tcp",
                                   {60001, 60100});
  return 0;
}
