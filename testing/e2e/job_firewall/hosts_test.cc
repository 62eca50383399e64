// Which hosts are believed, and the networks that sites have.

#include <string>

#include "testing/e2e/job_firewall/fixture.h"

namespace wireup::cluster {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;

class HostsTest : public JobFirewallTest {};

TEST_F(HostsTest, RootOnAHostWithoutTheClustersKeyIsAStranger) {
  ASSERT_NO_FATAL_FAILURE(Start({.nodes = 1}));
  JobShell script(login(), "sbatch --wrap");
  ASSERT_EQ(script.Run(kServe), "");
  const Process outsider =
      node(0).Start({"unshare", "--net", "--mount", "sleep", "999"}, {.user = kRoot});
  ASSERT_TRUE(WaitUntil([&] { return node(0).Shell("pgrep -x sleep").ok(); }));
  const std::string there = "nsenter --net --mount --target $(pgrep -x sleep) ";
  AsRoot(
      node(0),
      absl::StrCat(
          R"(ip link add outer up type veth peer name inner netns $(pgrep -x sleep)
    ip address add 172.17.0.1/24 dev outer
    )",
          there,
          R"(sh -ec 'ip link set lo up; ip link set inner up; ip address add 172.17.0.2/24 dev inner
      mount -t tmpfs -o mode=755 own /run')"));
  EXPECT_EQ(AsRoot(node(0), there + Try("172.17.0.1")), absl::StrCat(kRefused, "\n"));
  EXPECT_THAT(Output(login(), "wireupctl refusals 1"), HasSubstr("its host runs no wireup-guard"));

  // Now it has a munged and a service of its own.
  AsRoot(node(0), there + R"(sh -ec 'cd /run; umask 077; head -c 128 /dev/urandom >key
    munged --force --key-file=/run/key --pid-file=/run/pid --seed-file=/run/seed --log-file=/run/log --socket=/run/munge
    sed "s,^AuthInfo=.*,AuthInfo=socket=/run/munge,; /^NodeName/d" $SLURM_CONF >slurm.conf')");
  const Process guard = node(0).Start(
      {"bash", "-c", there + "env SLURM_CONF=/run/slurm.conf wireup-guard"}, {.user = kRoot});
  ASSERT_TRUE(guard.WaitForOutput("answers on UDP port")) << guard.err();
  EXPECT_TRUE(WaitUntil([&] {
    EXPECT_EQ(AsRoot(node(0), there + Try("172.17.0.1")), absl::StrCat(kRefused, "\n"));
    return testing::Value(Output(login(), "wireupctl refusals 1"),
                          HasSubstr("lacks the cluster's key"));
  }));
}

TEST_F(HostsTest, BadMessagesAreCountedAndAdmitNobody) {
  ASSERT_NO_FATAL_FAILURE(Start({.nodes = 2, .start_slurm = false}));
  // The second node runs no service, so the test can have its port.
  ASSERT_OK(cluster_->StartDaemon(login()));
  ASSERT_OK(cluster_->StartDaemon(node(0)));
  JobShell script(login(), "sbatch -w nid00001 --wrap");
  ASSERT_EQ(script.Run(kServe), "");
  // It says that every caller is root, under the nonce that it was sent.
  EXPECT_EQ(AsRoot(node(1), Python(R"(import select
link = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
link.bind(("", 299))
guard = ("10.1.0.1", 299)
prove = b"WG\1\x09" + bytes(range(8)) + b"\x1a\0"
for message in b"", b"WG\1\xff", prove, prove: link.sendto(message, guard)
link.recv(9999)
caller = socket.socket()
caller.setblocking(False)
caller.connect_ex(("10.1.0.1", 5000))
link.sendto(link.recv(9999)[:12] + b"\x32\2\x08\1", guard)
print(select.select([], [caller], [], 0.5)[1]))")),
            "[]\n");
  EXPECT_THAT(
      AsRoot(node(0), "wireupctl jobs"),
      AllOf(ContainsRegex("malformed_messages: +2\n"), ContainsRegex("replayed_messages: +1\n"),
            ContainsRegex("unsolicited_messages: +1\n")));
  EXPECT_EQ(Output(login(), Try("10.1.0.1")), kReached);
}

TEST_F(HostsTest, ADynamicNodeAndNewAddressesNeedNothing) {
  ASSERT_NO_FATAL_FAILURE(
      Start({.slurm_conf = {"NodeName=nid00001 CPUs=8", "MaxNodeCount=4", "TreeWidth=65533"},
             .start_slurm = false}));
  ASSERT_OK(cluster_->StartDaemon(login()));
  ASSERT_OK(cluster_->StartDaemon(node(0)));
  ASSERT_OK(cluster_->StartDaemon(node(1), {"-Z"}));
  ASSERT_TRUE(WaitUntil([&] { return Output(login(), "sinfo -ho '%D %t'") == "2 idle"; }));
  JobShell script(login(), "sbatch -N2 --wrap");
  ASSERT_EQ(script.Run(kServe), "");
  AsRoot(node(0), "ip address add 10.3.0.1/24 dev eth1; ip address add fe80::1/64 dev eth1 nodad");
  AsRoot(node(1), "ip address add 10.3.0.2/24 dev eth1; ip address add fe80::2/64 dev eth1 nodad");
  for (const char* address : {"10.1.0.1", "10.3.0.1", "fe80::1%eth1"}) {
    EXPECT_EQ(script.Run("srun -N1 -w nid00002 " + Try(address)), kReached) << address;
    EXPECT_EQ(AsStranger(node(1), Try(address)), kRefused) << address;
  }
  JobShell far = StepOf(script, 1);
  ASSERT_EQ(far.Run(kServe), "");
  EXPECT_EQ(AsStranger(login(), Try("10.1.0.2")), kRefused);
}

TEST_F(HostsTest, OneUsersManyJobsKeepNobodyElseFromRunning) {
  ASSERT_NO_FATAL_FAILURE(Start({.cpus_per_node = 140, .slurm_conf = {"PrologFlags=Contain"}}));
  // All at once, their launches could outlast MessageTimeout.
  for (size_t jobs = 10; jobs <= 130; jobs += 10) {
    ASSERT_OK(
        login().Shell("sbatch --array=1-10 -N2 -o /dev/null --wrap 'exec sleep 999'").status());
    ASSERT_TRUE(WaitUntil([&] { return node(0).Processes("sleep 999").size() == jobs; }));
  }
  EXPECT_EQ(AsStranger(login(), "srun -Q -N2 printenv WIREUP_NETWORK"), "isolated\nisolated");
}

TEST_F(HostsTest, ASitesMarksConnectionTrackingAndDnatWorkAsBefore) {
  ASSERT_NO_FATAL_FAILURE(Start());
  AsRoot(node(0), R"(nft 'table inet site {
    chain pre { type filter hook prerouting priority 10; fib saddr . iif oif missing drop; meta mark set 0xf00f; }
    chain in { type filter hook input priority 0; policy drop; ct state invalid drop
      ct state established,related accept; iif lo accept; meta l4proto ipv6-icmp accept
      udp dport { 299, 5000 } accept; tcp flags & (syn | ack) == syn accept; }
    chain last { type filter hook input priority 300; meta mark != 0xf00f drop; }
    chain out { type nat hook output priority -100; ip daddr 10.1.0.99 dnat ip to 10.1.0.201; }; }')");
  AsRoot(login(), "reach serve 10.1.0.201 8053");
  JobShell script(login(), "sbatch -w nid00001 --wrap");
  ASSERT_EQ(script.Run(kServe), "");
  EXPECT_EQ(script.Run(Try("10.1.0.99", 8053)), kReached);
  for (const char* address : {"10.1.0.1", "fd00:2::1"}) {
    EXPECT_EQ(Output(login(), Try(address)), kReached) << address;
    EXPECT_EQ(AsStranger(login(), Try(address)), kRefused) << address;
  }
}

// Where the kernel has no MPTCP, the same runs with plain TCP.
TEST_F(HostsTest, SocketsOfMptcpOrOnOneDeviceAreJudgedToo) {
  ASSERT_NO_FATAL_FAILURE(Start({.nodes = 1}));
  JobShell script(login(), "sbatch --wrap");
  const std::string make = R"(import os
def make():
    made = socket.socket(proto=262 if os.path.exists("/proc/sys/net/mptcp") else 0)
    made.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"eth1")
    return made
)";
  ASSERT_EQ(script.Run(Python(make + R"(listener = make()
listener.bind(("", 5000))
listener.listen()
if os.fork() == 0:
    while True: listener.accept()[0].send(b"hello"))")),
            "");
  const std::string call = Python(make + R"(caller = make()
print(caller.recv(5).decode() if caller.connect_ex(("10.2.0.1", 5000)) == 0 else "refused"))");
  for (const Host* host : {&login(), &node(0)}) {
    EXPECT_EQ(Output(*host, call), "hello") << host->name();
    EXPECT_EQ(AsStranger(*host, call), "refused") << host->name();
  }
}

TEST_F(HostsTest, TheDoctorFindsAControllerThatDoesNotAnswer) {
  ASSERT_NO_FATAL_FAILURE(Start({.nodes = 1}));
  EXPECT_THAT(AsRoot(node(0), "wireupctl doctor"),
              HasSubstr("ok     the controller login answers"));
  AsRoot(login(), R"(nft 'table inet site { chain in { type filter hook input priority 0;
    udp dport 299 drop; }; }')");
  EXPECT_THAT(Output(node(0), "wireupctl doctor", kRoot),
              ContainsRegex("FAULT  the controller login answers.*UDP port 299"));
  EXPECT_THAT(Output(login(), "wireupctl doctor", kRoot),
              HasSubstr("UDP port 299, which the firewall chain inet site in refuses"));
}

}  // namespace
}  // namespace wireup::cluster
