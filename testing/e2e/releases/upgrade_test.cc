// Replaces the plugins and restarts every daemon under a running job.
//
// The job starts on the plugins in the folder WIREUP_OLD_PLUGINS and on the Slurm installed in
// WIREUP_OLD_SLURM_PREFIX. Each is by default the one that is being tested; ./dev upgrade builds
// the plugins of the last release.

#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "testing/cluster/cluster.h"
#include "testing/status_matchers.h"

namespace wireup::cluster {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

struct Switch {
  const char* name;
  const char* share;  // A variable that no two running jobs may have the same value in.
  const char* port;   // One that only the job's user reaches, if the job is on the node's network.
};

std::string VariableOr(const char* name, const std::string& otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

class UpgradeTest : public ::testing::TestWithParam<Switch> {
 protected:
  static std::vector<std::string> Plugins(const std::string& folder) {
    return {folder + "/mpi_pmi2.so", folder + "/job_container_cncu.so",
            absl::StrCat(folder, "/switch_", GetParam().name, ".so")};
  }

  void TearDown() override {
    if (HasFailure() && cluster_ != nullptr) std::cerr << cluster_->LogTails();
  }

  Result Shell(const std::string& script) { return cluster_->login().Shell(script); }

  // What a job, or the last release's firewall, could leave on a node.
  std::string Traces(int node, const std::string& filter = "") {
    return cluster_->node(node)
        .Shell(
            "{ ip -brief link; ip netns; cut -d' ' -f5 /proc/self/mountinfo | grep -E '/1(/|$)';"
            "find /tmp /run /var/spool/slurmd -name kept -o -name 1 -o -name '1.*';"
            "nft list tables | grep -v wireup_guard; ls /run/wireup | grep job_firewall; } " +
                filter,
            {.user = kRoot})
        .out;
  }

  std::unique_ptr<Cluster> cluster_;
};

TEST_P(UpgradeTest, AJobRunsOnAndIsCleanedUp) {
  ASSERT_OK_AND_ASSIGN(
      cluster_,
      Cluster::Create(
          {.plugins = Plugins(VariableOr("WIREUP_OLD_PLUGINS", "slurm_plugins")),
           .programs = {"testing/e2e/pmi/pmi_client.sh", "testing/e2e/job_firewall/reach"},
           .slurm_conf = {"MpiDefault=pmi2", "JobContainerType=job_container/cncu",
                          "PrologFlags=Contain",
                          absl::StrCat("SwitchType=switch/", GetParam().name)},
           .files = {{"federation.conf", "NodeName=nid[00001-00002] AdapterName=sni0 Windows=8"}},
           .cgroups = std::getenv("WIREUP_OLD_PLUGINS") != nullptr,
           .slurm_prefix = VariableOr("WIREUP_OLD_SLURM_PREFIX", SlurmPrefix())}));
  const std::string traces = Traces(0, "| grep -v job_firewall");
  const std::string share = absl::StrCat("srun -N2 -n2 printenv ", GetParam().share);
  ASSERT_OK(cluster_->login().WriteFile(
      "/mnt/bin/job",
      absl::StrCat(R"sh(#!/bin/bash -e
    srun --network=publish=6000 pmi_client.sh 2 'init; echo kept >/tmp/kept
      for port in 6000 )sh",
                   GetParam().port, R"sh(; do reach serve 0.0.0.0 $port; done
      fence; printenv )sh",
                   GetParam().share, R"sh( >~/share
      until [[ -e ~/upgraded ]]; do sleep 0.1; done
      put from$rank across; fence; get from$((1 - rank)); finalize'
    srun pmi_client.sh 2 'init; fence; cat /tmp/kept; finalize'
    echo done)sh"),
      0755));
  ASSERT_OK(Shell("sbatch -Q -N2 -n2 -o out /mnt/bin/job; until [ -s share ]; do sleep 0.1; done")
                .status());

  const std::string old_version = cluster_->slurm_version();
  ASSERT_OK(cluster_->Upgrade(SlurmPrefix(), Plugins("slurm_plugins")));
  std::cout << "Slurm " << old_version << " is now " << cluster_->slurm_version() << "\n";

  const auto call = [&](const std::string& port, User user) {
    return cluster_->node(0).Run({"reach", "try", "nid00002", port}, {.user = user}).out;
  };
  if (const std::string port = GetParam().port; !port.empty()) {
    EXPECT_EQ(call(port, kUser), "tcp=reached udp=reached\n");
    EXPECT_THAT(call(port, kOtherUser), Not(HasSubstr("reached")));
    EXPECT_EQ(call("6000", kOtherUser), "tcp=reached udp=reached\n");
  }

  const Result other_job = Shell(share + " | uniq");
  ASSERT_OK(other_job.status());
  EXPECT_NE(other_job.out, "");
  EXPECT_NE(other_job.out, Shell("cat share").out);

  ASSERT_OK(Shell("touch upgraded").status());
  ASSERT_OK(cluster_->WaitUntilIdle());
  EXPECT_THAT(Shell("cat out").SortedLines(),
              ElementsAre("across", "across", "done", "kept", "kept"));
  EXPECT_TRUE(WaitUntil([&] { return Traces(0) == traces; })) << Traces(0);
  for (int node = 0; node < 2; ++node) {
    EXPECT_TRUE(WaitUntil([&] {
      return absl::StrContains(cluster_->Log(cluster_->node(node)), "job 1: reclaimed");
    }));
    EXPECT_THAT(cluster_->node(node).Processes("pmi_client"), IsEmpty());
  }
}

// The old plugins must have been built for the Slurm that is being tested.
TEST_P(UpgradeTest, AStepOnOldAndNewNodesRunsOrSaysWhyNot) {
  const std::vector<std::string> old = Plugins(VariableOr("WIREUP_OLD_PLUGINS", "slurm_plugins"));
  if (std::getenv("WIREUP_OLD_SLURM_PREFIX") != nullptr)
    GTEST_SKIP() << "one Slurm runs on all hosts";
  for (const bool old_controller : {false, true}) {
    ASSERT_OK_AND_ASSIGN(
        cluster_,
        Cluster::Create(
            {.plugins = Plugins("slurm_plugins"),
             .login_plugins = old_controller ? old : Plugins("slurm_plugins"),
             .programs = {"testing/e2e/pmi/pmi_client.sh"},
             .slurm_conf = {absl::StrCat("SwitchType=switch/", GetParam().name)},
             .files = {{"federation.conf", "NodeName=nid[00001-00002] AdapterName=sni0 Windows=8"}},
             .cgroups = std::getenv("WIREUP_OLD_PLUGINS") != nullptr,
             .start_slurm = false}));
    for (const std::string& plugin : old) {
      ASSERT_OK(cluster_->node(1).CopyIn(cluster_->WithContainerNames(plugin), kPluginDir));
    }
    ASSERT_OK(cluster_->StartSlurm());
    const Result plain = Shell(absl::StrCat("srun -N2 printenv ", GetParam().share));
    // The firewall of 0.2 waits for a greeting that no later one sends.
    if (absl::StrContains(cluster_->Log(cluster_->node(1)), "guards the ports of jobs;")) {
      EXPECT_FALSE(plain.ok() || plain.timed_out);
      EXPECT_THAT(plain.err, HasSubstr("no answer from nid00001 on UDP port 299"));
      continue;
    }
    EXPECT_OK(plain.status());
    EXPECT_EQ(plain.SortedLines().size(), 2);

    const Result mpi = Shell("srun -N2 --mpi=pmi2 pmi_client.sh 2 'init; fence; finalize'");
    std::cout << mpi << "\n";
    EXPECT_FALSE(mpi.timed_out);
    if (!mpi.ok()) {
      EXPECT_THAT(mpi.err, HasSubstr("version"));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(EachSwitch, UpgradeTest,
                         ::testing::Values(Switch{"job_firewall", "SLURM_JOB_ID", "5000"},
                                           Switch{"cray_aries", "CRAY_COOKIES", ""},
                                           Switch{"federation", "FEDERATION_KEY", "20000"}),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace wireup::cluster
