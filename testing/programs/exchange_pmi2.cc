#include <slurm/pmi2.h>

#include <string>

#include "testing/programs/exchange_client.h"

namespace wireup::programs {

Place Init() {
  Place place;
  int spawned = 0;
  int appnum = 0;
  Check(PMI2_Init(&spawned, &place.size, &place.rank, &appnum), "PMI2_Init");
  return place;
}

void Put(const std::string& key, const std::string& value) {
  Check(PMI2_KVS_Put(key.c_str(), value.c_str()), "PMI2_KVS_Put", key);
}

void Fence() { Check(PMI2_KVS_Fence(), "PMI2_KVS_Fence"); }

void Get(int owner, const std::string& key, std::string& value) {
  char buffer[kMaxValueBytes + 1];
  int length = 0;
  Check(PMI2_KVS_Get(nullptr, owner, key.c_str(), buffer, sizeof(buffer), &length), "PMI2_KVS_Get",
        key);
  value = buffer;
}

void Finalize() { Check(PMI2_Finalize(), "PMI2_Finalize"); }

}  // namespace wireup::programs
