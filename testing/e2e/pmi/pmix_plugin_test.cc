// --mpi=pmix, at a site that has put our pmix folder first in PluginDir.

#include "absl/strings/str_cat.h"
#include "common/version.h"
#include "testing/cluster/shared_cluster.h"
#include "testing/e2e/pmi/fixture.h"

namespace wireup::e2e {
namespace {

using cluster::Result;
using ::testing::AllOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::SizeIs;
using ::testing::StartsWith;

const Words kNames = {"pmix", "pmix_v3", "pmix_v4", "pmix_v5", "pmix_v6"};

cluster::Options PmixSite() {
  cluster::Options options = {
      .slurm_conf = {"MpiDefault=pmix"},
      .files = {{"mpi.conf",
                 "\xEF\xBB\xBF# Tuned\r\nPMIxDirectConnUCX=false\r\n\r\nPMIxTimeout=77\r\n"
                 "pmixenv=\"UCX_TLS=tcp;PMIX_SITE=a b\"\r\n"}}};
  for (const std::string& name : kNames) {
    options.plugins.push_back(absl::StrCat("slurm_plugins/pmix/mpi_", name, ".so"));
  }
  return options;
}

const cluster::Host& Login() {
  static cluster::SharedCluster shared(NewCluster(PmixSite()));
  return shared.Get().login();
}

TEST(PmixPluginTest, EachOfSlurmsNamesIsOursAndServesEveryProtocol) {
  const auto ours = AllOf(SizeIs(2), Each(HasSubstr(absl::StrCat("wireup=", kVersion))));
  EXPECT_THAT(Output(Login().Run({"srun", "-N2", "exchange_pmi2"})), ours);
  for (const std::string& name : kNames) {
    EXPECT_THAT(Output(Login().Run({"srun", "--mpi=" + name, "-N2", "exchange_pmix"})), ours)
        << name;
  }
}

TEST(PmixPluginTest, AskingForPmixByNameOverridesTheVariableThatTurnsItOff) {
  EXPECT_THAT(Output(Login().Shell("WIREUP_PMIX=0 srun -N2 printenv PMIX_RANK")),
              ElementsAre("0", "1"));
}

TEST(PmixPluginTest, TasksGetTheVariablesOfMpiConf) {
  const std::string show = " sh -c 'echo [$UCX_TLS] [$PMIX_SITE]'";
  EXPECT_THAT(Output(Login().Shell("srun" + show)), ElementsAre("[tcp] [a b]"));
  EXPECT_THAT(Output(Login().Shell("srun --mpi=pmi2" + show)), ElementsAre("[] []"));
}

TEST(PmixPluginTest, AnAbortGetsOurVerdict) {
  const Result result = Login().Run({"srun", "-N2", "openmpi_scenario", "abort", "1", "42"});
  EXPECT_EQ(result.exit_code, 42) << result;
  EXPECT_THAT(result.err, HasSubstr("mpi/pmix: rank 1 on nid00002 aborted with code 42"));
}

TEST(PmixPluginTest, ASpawnedJobIsOfTheSameType) {
  EXPECT_THAT(Output(Login().Run(Words{"salloc", "-Qn2", "srun", "--mpi=pmix", "-n1"} +
                                 Client(2,
                                        "init; add 1 -- printenv SLURM_MPI_TYPE; "
                                        "spawn >/dev/null; finalize"))),
              ElementsAre(StartsWith("pmix")));
}

TEST(PmixPluginTest, AnSrunWithoutWireupIsServedBySlurmsOwnPluginWithItsSettings) {
  cluster::Options options = PmixSite();
  options.login_plugins = Words{};
  options.files["mpi.conf"] = "PMIxCliTmpDirBase=/var/tmp\n";
  const auto cluster = NewCluster(options);
  EXPECT_THAT(Output(cluster->login().Run({"srun", "-N2", "exchange_pmix"})),
              AllOf(SizeIs(2), Each(HasSubstr("wireup=none"))));
  EXPECT_THAT(cluster->Log(cluster->node(0)), HasSubstr("srun has Slurm's own plugin"));
  EXPECT_THAT(Output(cluster->login().Run({"srun", "ls", "/var/tmp"})),
              Contains(StartsWith("spmix_appdir")));
}

}  // namespace
}  // namespace wireup::e2e
