#include "pmi2/launch/mpi_libraries.h"

#include <unistd.h>

#include <functional>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "common/status.h"
#include "pmi2/launch/torch.h"

namespace wireup::pmi {
namespace {

// Yes, no, or the absolute path of a PMI-1 library.
constexpr char kOpenMpiVariable[] = "WIREUP_OPENMPI";

constexpr char kIntelLayoutVariable[] = "I_MPI_NODEMAP_ALGORITHM";
constexpr char kIntelAsksPmi[] = "pmi_process_mapping";

const std::string* Find(const TaskSetup& setup, absl::string_view wanted) {
  for (const auto& [name, value] : setup.environment) {
    if (name == wanted) return &value;
  }
  return nullptr;
}

// Open MPI names its shared memory and session folders by this, so jobs on a node must differ.
// The low 16 bits count the jobs of one launcher, from 1.
uint32_t JobNumber(const TaskSetup& setup) {
  return (1 + std::hash<std::string>()(*Find(setup, "PMI_JOBID")) % 0x7fff) << 16 | 1;
}

// The same in a job and all that it spawns, whose namespaces differ only after an "@".
std::string OmniPathKey(const std::string& pmix_namespace) {
  const std::string family = pmix_namespace.substr(0, pmix_namespace.find('@'));
  const std::hash<std::string> hash;
  return absl::StrFormat("%016x-%016x", hash(family), hash(family + "@"));
}

// Open MPI 4 has no PMI client, but its "flux" component loads a PMI-1 library by path. The result
// is empty unless the user asks for that.
absl::StatusOr<std::string> Pmi1Library(const VariableLookup& variable,
                                        const std::string& plugin_folder) {
  std::string library(absl::NullSafeStringView(variable(kOpenMpiVariable)));
  if (!absl::StartsWith(library, "/")) {
    ASSIGN_OR_RETURN(const bool wanted, ReadSwitch(variable, kOpenMpiVariable, false));
    if (!wanted) return "";
    library = plugin_folder + "/client/libpmi.so.0";
  }
  // Without it each rank would silently run as a job of one.
  if (access(library.c_str(), R_OK) != 0) return ErrnoError(kOpenMpiVariable, " needs ", library);
  return library;
}

}  // namespace

absl::Status SteerMpiLibraries(const VariableLookup& variable, const std::string& plugin_folder,
                               bool is_slurm_task, TaskSetup& setup) {
  const auto suggest = [&](const char* name, const std::string& value) {
    if (variable(name) == nullptr) setup.environment.emplace_back(name, value);
  };
  KeepUsersTorchValues(variable, setup);
  ASSIGN_OR_RETURN(const std::string library, Pmi1Library(variable, plugin_folder));
  if (!library.empty()) {
    setup.environment.emplace_back("FLUX_JOB_ID", absl::StrCat(JobNumber(setup)));
    setup.environment.emplace_back("FLUX_PMI_LIBRARY_PATH", library);
  }
  // Intel MPI would guess the layout from Slurm's variables, which is right only for an even one.
  // It misreads a shortened mapping, so an outer step's choice of the mapping must not stay then.
  if (setup.mapping_is_whole) {
    suggest(kIntelLayoutVariable, kIntelAsksPmi);
  } else if (absl::NullSafeStringView(variable(kIntelLayoutVariable)) == kIntelAsksPmi) {
    setup.removed_variables.emplace_back(kIntelLayoutVariable);
  }
  if (Find(setup, "PMIX_NAMESPACE") == nullptr) return absl::OkStatus();
  // MPICH 5 aborts if it finds both PMI and PMIx and has no preference.
  suggest("MPIR_CVAR_PMI_VERSION", "1");
  suggest("OMPI_MCA_orte_precondition_transports", OmniPathKey(*Find(setup, "PMIX_NAMESPACE")));
  // Open MPI's own choice for such a job, less han, which crashes when a rank is lost.
  if (AsksForFaultTolerance(variable)) suggest("OMPI_MCA_coll", "^han,hcoll,portals4");
  // The only task of a job may be mpirun, which crashes if it prefers that component to PMIx.
  if (!library.empty() && *Find(setup, "PMI_SIZE") != "1")
    suggest("OMPI_MCA_pmix_flux_priority", "200");
  // Open MPI 4 ignores a PMIx server unless it knows the launcher.
  if (library.empty() && !is_slurm_task) suggest("OMPI_MCA_schizo", "^orte,slurm");
  return absl::OkStatus();
}

}  // namespace wireup::pmi
