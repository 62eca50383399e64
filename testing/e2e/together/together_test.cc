// All the plugins at once: PMI and the container, with each switch driver in turn.

#include <memory>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/version.h"
#include "testing/cluster/cluster.h"
#include "testing/e2e/differential/sites.h"
#include "testing/status_matchers.h"

namespace wireup::cluster {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

struct Switch {
  const char* name;
  const char* variable;  // Set by our driver, and not by Slurm's of that name.
};

class TogetherTest : public ::testing::TestWithParam<Switch> {
 protected:
  void SetUp() override {
    ASSERT_OK_AND_ASSIGN(
        cluster_,
        Cluster::Create(
            {.plugins = {"slurm_plugins/mpi_pmi2.so", "slurm_plugins/job_container_cncu.so",
                         "slurm_plugins/switch_cray_aries.so",
                         "slurm_plugins/switch_federation.so"},
             .programs = {"testing/programs/mpi_hello", "testing/programs/openmpi_hello",
                          "testing/e2e/cncu/litter", "slurm_plugins/wireupctl/wireupctl"},
             .slurm_conf = {"MpiDefault=pmi2", "JobContainerType=job_container/cncu",
                            "PrologFlags=Contain", "SwitchType=" + SwitchType(),
                            "Prolog=/mnt/bin/node_script", "Epilog=/mnt/bin/node_script"},
             .files = {
                 {"federation.conf", "NodeName=nid[00001-00002] AdapterName=sni0 Windows=8"}}}));
    ASSERT_OK(cluster_->login().WriteFile(
        "/mnt/bin/node_script", "#!/bin/sh\necho $SLURM_SCRIPT_CONTEXT >>/tmp/scripts\n", 0755));
  }

  void TearDown() override {
    if (HasFailure() && cluster_ != nullptr) std::cerr << cluster_->LogTails();
  }

  static std::string SwitchType() { return absl::StrCat("switch/", GetParam().name); }

  void ExpectTheDoctorToBeContent() {
    for (const User& user : {kRoot, kUser}) {
      const Result doctor = cluster_->node(0).Run({"wireupctl", "doctor"}, {.user = user});
      EXPECT_OK(doctor.status());
      EXPECT_THAT(doctor.out, HasSubstr("Slurm " + cluster_->slurm_version() + "\n"));
      for (const std::string& type : std::vector<std::string>{
               "mpi/pmi2", cluster_->WithContainerNames("job_container/cncu"), SwitchType()}) {
        EXPECT_THAT(doctor.out, HasSubstr(type + "\n  ok     Slurm will load Wireup's"));
      }
    }
  }

  // Only our container plugin logs this.
  bool HasReclaimedTheJob(const Host& node) {
    return WaitUntil([&] { return absl::StrContains(cluster_->Log(node), "job 1: reclaimed"); });
  }

  std::unique_ptr<Cluster> cluster_;
};

TEST_P(TogetherTest, AnMpiJobRunsInItsContainerAndLeavesNothing) {
  ExpectTheDoctorToBeContent();

  // With UCX held to these transports, the ranks of the first step have only shared memory.
  const std::string script = absl::StrCat(
      "set -e; srun -N2 -n2 litter drop 1;"
      " UCX_TLS=sm,self srun -N1 -n2 mpi_hello;"
      " srun -N2 -n4 mpi_hello;"
      " srun -N2 -n2 sh -c 'test -n \"$",
      GetParam().variable, "\" && litter list'");
  const Result job =
      cluster_->login().Run({"salloc", "-N2", "-n4", "--ntasks-per-node=2", "sh", "-c", script},
                            {.timeout = absl::Minutes(3)});
  ASSERT_OK(job.status());
  for (const int size : {2, 4}) {
    EXPECT_THAT(job.SortedLines(),
                Contains(AllOf(HasSubstr(absl::StrCat(" size=", size)), HasSubstr(" node_size=2 "),
                               HasSubstr(absl::StrCat(" wireup=", kVersion))))
                    .Times(size));
  }
  EXPECT_THAT(job.SortedLines(),
              Contains("sees: shm sem msg mqueue /dev/mqueue /dev/shm /tmp").Times(2));

  ASSERT_OK(cluster_->WaitUntilIdle());
  for (int index = 0; index < cluster_->node_count(); ++index) {
    const Host& node = cluster_->node(index);
    EXPECT_TRUE(HasReclaimedTheJob(node));
    EXPECT_THAT(node.Processes("litter daemon"), IsEmpty());
    EXPECT_EQ(node.Shell("litter list; ls -A /dev/shm; tail -n +2 /proc/sysvipc/shm").out,
              "sees:\n");
  }
}

TEST_P(TogetherTest, OpenMpiRunsOverOurPmix) {
  const Result job =
      cluster_->login().Shell(absl::StrCat("srun --mpi=pmi2 -N2 -n4 sh -c 'test -n \"$",
                                           GetParam().variable, "\" && exec openmpi_hello'"));
  ASSERT_OK(job.status());
  EXPECT_THAT(job.SortedLines(),
              Contains(AllOf(HasSubstr(" size=4"), HasSubstr(absl::StrCat(" wireup=", kVersion))))
                  .Times(4));
}

TEST_P(TogetherTest, SbatchSbcastPrologAndEpilogWork) {
  const Result job = cluster_->login().Shell(
      absl::StrCat("echo cargo >cargo; sbatch -Q --wait -N2 -o batch.out --wrap 'set -e;"
                   " srun printenv WIREUP_VERSION ",
                   GetParam().variable,
                   " >/dev/null; sbcast cargo /tmp/cargo; srun cat /tmp/cargo' && cat batch.out"));
  ASSERT_OK(job.status());
  EXPECT_EQ(job.out, "cargo\ncargo\n");

  ASSERT_OK(cluster_->WaitUntilIdle());
  for (int index = 0; index < cluster_->node_count(); ++index) {
    const Host& node = cluster_->node(index);
    EXPECT_TRUE(HasReclaimedTheJob(node));
    EXPECT_EQ(node.ReadFile("/tmp/cargo"), "");
    EXPECT_EQ(node.ReadFile("/tmp/scripts"), "prolog_slurmd\nepilog_slurmd\n");
  }
}

INSTANTIATE_TEST_SUITE_P(EachSwitch, TogetherTest,
                         ::testing::Values(Switch{"cray_aries", "CRAY_COOKIES"},
                                           Switch{"federation", "FEDERATION_TABLE"}),
                         [](const auto& test) { return test.param.name; });

TEST(FourNodeTest, AnMpiJobRunsInItsContainerWithEachSwitch) {
  for (const auto& [name, variable] :
       {Switch{"job_firewall", "WIREUP_NETWORK"}, Switch{"cray_aries", "CRAY_COOKIES"},
        Switch{"federation", "FEDERATION_TABLE"}}) {
    ASSERT_OK_AND_ASSIGN(
        const auto cluster,
        Cluster::Create(OurSite({.nodes = 4, .programs = {"testing/programs/mpi_hello"}}, name)));
    const Result job =
        cluster->login().Run({"srun", "-N4", "-n8", "sh", "-c",
                              absl::StrCat("printenv ", variable,
                                           " && df /dev/shm | grep wireup-job && exec mpi_hello")});
    EXPECT_OK(job.status()) << name;
    EXPECT_THAT(job.SortedLines(),
                Contains(AllOf(HasSubstr(" size=8"), HasSubstr(absl::StrCat(" wireup=", kVersion))))
                    .Times(8))
        << name;
  }
}

}  // namespace
}  // namespace wireup::cluster
