#include "pmi2/pmix/environment.h"

#include "absl/strings/str_cat.h"
#include "pmi2/pmix/names.h"
#include "pmi2/pmix/version.h"

namespace wireup::pmi {
namespace {

// A client takes the newest of these that is set, and its name also selects the encoding.
struct UriVariable {
  const char* name;
  std::pair<int, int> since;
};

constexpr UriVariable kUriVariables[] = {
    {"PMIX_SERVER_URI2", {2, 0}},  {"PMIX_SERVER_URI21", {2, 1}}, {"PMIX_SERVER_URI3", {3, 0}},
    {"PMIX_SERVER_URI4", {4, 0}},  {"PMIX_SERVER_URI41", {4, 1}}, {"PMIX_SERVER_URI51", {6, 1}},
    {"PMIX_SERVER_URI61", {6, 1}},
};

}  // namespace

std::vector<std::pair<std::string, std::string>> PmixVariables(const PmixServerFacts& server,
                                                               const Programs& programs) {
  std::vector<std::pair<std::string, std::string>> variables = {
      {"PMIX_NAMESPACE", server.job_namespace},
      {"PMIX_HOSTNAME", server.node},
      {"PMIX_VERSION", WIREUP_PMIX_VERSION},
      // The host ignores a client's credential, so any will do that needs no daemon.
      {"PMIX_SECURITY_MODE", "native,none"},
      {"PMIX_GDS_MODULE", StoreModules(server.store_directory)},
      {"PMIX_BFROP_BUFFER_TYPE", "PMIX_BFROP_BUFFER_NON_DESC"},
  };
  if (!server.store_directory.empty()) {
    variables.emplace_back("PMIX_DSTORE_21_BASE_PATH", StorePath(server.store_directory));
  }
  // Open MPI 4 does not ask the server for these.
  if (programs.by_number().size() > 1) {
    variables.emplace_back("OMPI_NUM_APP_CTX", absl::StrCat(programs.by_number().size()));
    variables.emplace_back("OMPI_APP_CTX_NUM_PROCS", programs.Sizes());
    variables.emplace_back("OMPI_FIRST_RANKS", programs.FirstRanks());
  }
  const std::string uri = absl::StrCat(kServerNamespace, ".0;tcp4://127.0.0.1:", server.port);
  for (const auto& [name, since] : kUriVariables) {
    if (since <= std::pair(WIREUP_PMIX_MAJOR, WIREUP_PMIX_MINOR)) variables.emplace_back(name, uri);
  }
  return variables;
}

std::vector<std::string> InheritedPmixVariables() {
  std::vector<std::string> names = {"PMIX_NAMESPACE",
                                    "PMIX_RANK",
                                    "PMIX_HOSTNAME",
                                    "PMIX_VERSION",
                                    "PMIX_SECURITY_MODE",
                                    "PMIX_GDS_MODULE",
                                    "PMIX_SERVER_URI",
                                    "PMIX_SERVER_URI2USOCK",
                                    "PMIX_SERVER_TMPDIR",
                                    "PMIX_SYSTEM_TMPDIR",
                                    "PMIX_BFROP_BUFFER_TYPE",
                                    "PMIX_DSTORE_21_BASE_PATH",
                                    "PMIX_DSTORE_ESH_BASE_PATH",
                                    "OMPI_NUM_APP_CTX",
                                    "OMPI_APP_CTX_NUM_PROCS",
                                    "OMPI_FIRST_RANKS"};
  for (const UriVariable& variable : kUriVariables) names.emplace_back(variable.name);
  return names;
}

// The store that libpmix 5 shares is no faster, and Open MPI dies if it cannot see its files.
bool SharedStoreIsFaster() { return WIREUP_PMIX_MAJOR < 5; }

const char* StoreModules(const std::string& directory) {
  return directory.empty() ? "hash" : "ds21,hash";
}

std::string StorePath(const std::string& directory) { return directory + "/ds21"; }

}  // namespace wireup::pmi
