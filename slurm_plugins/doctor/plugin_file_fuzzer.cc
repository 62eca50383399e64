#include <cstdint>

#include "slurm_plugins/doctor/plugin_file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  wireup::doctor::ParsePluginIdentity({reinterpret_cast<const char*>(data), size}).IgnoreError();
  return 0;
}
