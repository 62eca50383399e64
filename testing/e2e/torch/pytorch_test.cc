// WIREUP_TORCH with the real PyTorch, on two nodes, under the job firewall.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <vector>

#include "testing/cluster/cluster.h"
#include "testing/status_matchers.h"

namespace wireup::cluster {
namespace {

using ::testing::ElementsAre;

class PyTorchTest : public testing::TestWithParam<Addresses> {
 protected:
  void SetUp() override {
    ASSERT_OK_AND_ASSIGN(
        cluster_,
        Cluster::Create(
            {.plugins = {"slurm_plugins/mpi_pmi2.so", "slurm_plugins/switch_job_firewall.so"},
             .programs = {"pmi2/run/pmi2run", "testing/e2e/torch/all_reduce.py"},
             .slurm_conf = {"MpiDefault=pmi2", "SwitchType=switch/job_firewall"},
             .addresses = GetParam()}));
  }

  std::vector<std::string> Output(const std::string& script) {
    const Result result = cluster_->login().Shell(
        "PATH=/var/cache/wireup/torch/bin:$PATH; cp /mnt/bin/all_reduce.py .; " + script,
        {.environment = {"WIREUP_TORCH=1"}, .timeout = absl::Minutes(5)});
    EXPECT_TRUE(result.ok()) << result;
    return result.SortedLines();
  }

  std::unique_ptr<Cluster> cluster_;
};

INSTANTIATE_TEST_SUITE_P(On, PyTorchTest, testing::Values(Addresses::kIpv4, Addresses::kIpv6),
                         [](const auto& test) { return test.index == 0 ? "Ipv4" : "Ipv6"; });

TEST_P(PyTorchTest, StraightFromSrunInTwoJobsAtOnce) {
  EXPECT_THAT(Output("srun -N2 python all_reduce.py a b & srun -N2 python all_reduce.py b a; wait"),
              ElementsAre("0 1", "0 1", "1 1", "1 1"));
}

TEST_P(PyTorchTest, ThroughTorchrun) {
  EXPECT_THAT(Output("srun -N2 torchrun --nproc-per-node=2 all_reduce.py"),
              ElementsAre("0 6", "1 6", "2 6", "3 6"));
}

TEST_P(PyTorchTest, UnderPmi2run) {
  EXPECT_THAT(Output("salloc -Q -N2 pmi2run -n 2 -ppn 1 python all_reduce.py"),
              ElementsAre("0 1", "1 1"));
}

}  // namespace
}  // namespace wireup::cluster
