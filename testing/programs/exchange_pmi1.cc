#include <slurm/pmi.h>

#include <string>

#include "testing/programs/exchange_client.h"

namespace wireup::programs {
namespace {

char space[256];

}  // namespace

Place Init() {
  Place place;
  int spawned = 0;
  Check(PMI_Init(&spawned), "PMI_Init");
  Check(PMI_Get_rank(&place.rank), "PMI_Get_rank");
  Check(PMI_Get_size(&place.size), "PMI_Get_size");
  Check(PMI_KVS_Get_my_name(space, sizeof(space)), "PMI_KVS_Get_my_name");
  return place;
}

void Put(const std::string& key, const std::string& value) {
  Check(PMI_KVS_Put(space, key.c_str(), value.c_str()), "PMI_KVS_Put", key);
}

void Fence() {
  Check(PMI_KVS_Commit(space), "PMI_KVS_Commit");
  Check(PMI_Barrier(), "PMI_Barrier");
}

void Get(int /*owner*/, const std::string& key, std::string& value) {
  char buffer[kMaxValueBytes + 1];
  Check(PMI_KVS_Get(space, key.c_str(), buffer, sizeof(buffer)), "PMI_KVS_Get", key);
  value = buffer;
}

void Finalize() { Check(PMI_Finalize(), "PMI_Finalize"); }

}  // namespace wireup::programs
