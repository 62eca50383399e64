// The variables by which a libpmix client finds its server. All are known before the server runs.

#ifndef WIREUP_PMI2_PMIX_ENVIRONMENT_H_
#define WIREUP_PMI2_PMIX_ENVIRONMENT_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "pmi2/pmix/programs.h"

namespace wireup::pmi {

struct PmixServerFacts {
  std::string job_namespace;
  std::string node;
  uint16_t port = 0;
  std::string store_directory;  // Empty unless libpmix shares its store with the clients.
};

// All that a task needs but PMIX_RANK.
std::vector<std::pair<std::string, std::string>> PmixVariables(const PmixServerFacts& server,
                                                               const Programs& programs);

// Those that an outer launcher may have set, and that would lead a task to its server.
std::vector<std::string> InheritedPmixVariables();

// Whether clients read faster from this libpmix's shared store than through the server.
bool SharedStoreIsFaster();

// For a PmixServerFacts::store_directory: libpmix's names for the stores to use, and where clients
// look for the shared one.
const char* StoreModules(const std::string& directory);
std::string StorePath(const std::string& directory);

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_PMIX_ENVIRONMENT_H_
