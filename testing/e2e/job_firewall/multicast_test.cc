// Broadcast and multicast datagrams reach a job from the job itself, and from nobody else.

#include <string>

#include "testing/e2e/job_firewall/fixture.h"

namespace wireup::cluster {
namespace {

// Each sends one datagram to all hosts on a link, which a socket for every address receives.
std::string SendToAll(int port) {
  return absl::StrCat("for all in 10.1.0.255 224.0.0.1 ff02::1%eth0; do reach send $all ", port,
                      " 1; done");
}
constexpr int kDatagrams = 3;

class MulticastTest : public JobFirewallTest {
 protected:
  void SetUp() override {
    ASSERT_NO_FATAL_FAILURE(Start({.nodes = 3}));
    for (const Host* host : {&login(), &node(0), &node(1), &node(2)}) {
      AsRoot(*host, "ip route add 224.0.0.0/4 dev eth0");
    }
  }

  static void ExpectCount(JobShell& server, int port, int expected) {
    std::string count;
    const bool arrived = WaitUntil([&] {
      count = server.Run(absl::StrCat("reach count 127.0.0.1 ", port));
      return count == absl::StrCat(expected);
    });
    EXPECT_TRUE(arrived) << count << " datagrams on port " << port << ", not " << expected;
  }
};

TEST_F(MulticastTest, AJobOnOneNodeHearsItself) {
  JobShell job(login(), "sbatch -w nid00001 --wrap");
  JobShell other(login(), "sbatch -w nid00001 --wrap");
  ASSERT_EQ(job.Run("reach serve :: 5000"), "");
  EXPECT_EQ(other.Run(SendToAll(5000)), "");
  EXPECT_EQ(Output(node(0), SendToAll(5000)), "");
  EXPECT_EQ(Output(login(), SendToAll(5000)), "");
  ExpectCount(job, 5000, 0);
  EXPECT_EQ(job.Run(SendToAll(5000)), "");
  ExpectCount(job, 5000, kDatagrams);
}

TEST_F(MulticastTest, AJobHearsItsOtherNodesWhateverTheirTags) {
  JobShell first(login(), "sbatch -N2 -w nid00001,nid00003 --wrap");
  ASSERT_EQ(first.Run("echo $SLURM_JOB_ID"), "1");
  // Job 128 would choose the tag that job 1 has. It gets that only on the second node.
  ASSERT_OK(cluster_->WriteConfig("slurm.conf", login().ReadFile("/mnt/etc/slurm.conf") +
                                                    "FirstJobId=128\nDebugFlags=NO_CONF_HASH\n"));
  ASSERT_OK(cluster_->RestartDaemon(login()));
  JobShell second(login(), "sbatch -N2 -w nid00001,nid00002 --wrap");
  ASSERT_EQ(second.Run("reach serve :: 5001; echo $SLURM_JOB_ID"), "128");
  JobShell first_far = StepOf(first, 2);
  JobShell second_far = StepOf(second, 1);
  ASSERT_EQ(first_far.Run("reach serve :: 5000"), "");
  ASSERT_EQ(second_far.Run("reach serve :: 5001"), "");

  EXPECT_EQ(first.Run(SendToAll(5001)), "");
  EXPECT_EQ(second.Run(SendToAll(5000)), "");
  EXPECT_EQ(Output(node(0), SendToAll(5000) + "; " + SendToAll(5001)), "");
  ExpectCount(first_far, 5000, 0);
  ExpectCount(second_far, 5001, 0);

  EXPECT_EQ(first.Run(SendToAll(5000)), "");
  ExpectCount(first_far, 5000, kDatagrams);
  EXPECT_EQ(second.Run(SendToAll(5001)), "");
  EXPECT_EQ(second_far.Run(SendToAll(5001)), "");
  ExpectCount(second, 5001, 2 * kDatagrams);
  ExpectCount(second_far, 5001, 2 * kDatagrams);
}

}  // namespace
}  // namespace wireup::cluster
