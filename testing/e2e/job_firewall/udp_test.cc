// UDP has no connection to judge. A flow in use must not notice the guard, and no verdict may
// outlast the users of its two ports.

#include <csignal>
#include <string>

#include "testing/e2e/job_firewall/fixture.h"

namespace wireup::cluster {
namespace {

class UdpTest : public JobFirewallTest {};

TEST_F(UdpTest, AFirstBurstArrivesWholeAndInOrder) {
  ASSERT_NO_FATAL_FAILURE(Start({.nodes = 1}));
  // Only root's socket can have room for it all.
  JobShell script(login(), "sbatch --wrap", kRoot);
  ASSERT_EQ(script.Run(kServe), "");
  EXPECT_EQ(AsStranger(login(), "reach knock 10.1.0.1 5000 1"), "");
  EXPECT_EQ(AsRoot(login(), "reach burst 10.1.0.1 5000 2000"), "");
  ExpectCount(script, 2000);
}

TEST_F(UdpTest, FragmentedDatagramsAreJudgedWhole) {
  ASSERT_NO_FATAL_FAILURE(Start({.nodes = 1}));
  JobShell script(login(), "sbatch --wrap");
  ASSERT_EQ(script.Run(kServe), "");
  AsStranger(login(), "reach send 10.1.0.1 5000 1; reach send fd00:1::1 5000 1");
  EXPECT_EQ(Output(login(), "reach send 10.1.0.1 5000 4; reach send fd00:1::1 5000 4"), "");
  ExpectCount(script, 8);
}

TEST_F(UdpTest, ASendingPortPassesToAnotherUserWithoutItsVerdict) {
  ASSERT_NO_FATAL_FAILURE(Start({.nodes = 1}));
  JobShell script(login(), "sbatch --wrap");
  ASSERT_EQ(script.Run(kServe), "");
  AsRoot(node(0), "reach serve :: 2049");
  const auto from_7000 = [](const std::string& address, int port) {
    return Python(absl::StrCat("to = ('", address, "', ", port, R"()
caller = socket.socket(socket.AF_INET6 if ":" in to[0] else socket.AF_INET, socket.SOCK_DGRAM)
caller.bind(("", 7000))
caller.connect(to)
caller.settimeout(10)
try:
    for _ in range(20):
        caller.send(b"e")
        caller.recv(1)
    print("reached")
except ConnectionRefusedError: print("refused"))"));
  };
  for (const Host* host : {&login(), &node(0)}) {
    for (const char* address : {"10.1.0.1", "fd00:1::1"}) {
      SCOPED_TRACE(host->name() + " " + address);
      EXPECT_EQ(Output(*host, from_7000(address, 5000)), "reached");
      EXPECT_EQ(AsStranger(*host, from_7000(address, 5000)), "refused");
      EXPECT_EQ(Output(*host, from_7000(address, 5000)), "reached");
      EXPECT_EQ(Output(*host, from_7000(address, 2049)), "reached");
      EXPECT_EQ(AsStranger(*host, from_7000(address, 2049)), "reached");
    }
  }
}

TEST_F(UdpTest, AFlowGoesOnWithoutTheServiceButNotToThePortsNextUser) {
  ASSERT_NO_FATAL_FAILURE(Start({.nodes = 1}));
  JobShell first(login(), "sbatch --wrap");
  ASSERT_EQ(first.Run(kServe), "");
  const Process sender = login().Start({"bash", "-c", Python(R"(import time
caller = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
while caller.sendto(b"k", ("10.1.0.1", 5000)): time.sleep(0.01))")});
  const auto flows = [&] { return AsRoot(node(0), "nft list set inet wireup_guard admitted4"); };
  ASSERT_TRUE(WaitUntil([&] { return flows().find("10.1.0.201") != std::string::npos; }));

  ASSERT_NO_FATAL_FAILURE(Signal(node(0), "wireup-guard", SIGSTOP));
  const auto received = [&] {
    return std::stoi(Output(node(0), "awk '/^Udp: [0-9]/ { print $2 }' /proc/net/snmp"));
  };
  const int before = received();
  EXPECT_TRUE(WaitUntil([&] { return received() > before + 50; }));
  ASSERT_NO_FATAL_FAILURE(Signal(node(0), "wireup-guard", SIGCONT));

  JobShell second(login(), "sbatch --wrap", kOtherUser);
  ASSERT_NO_FATAL_FAILURE(Signal(node(0), "reach serve", SIGKILL));
  ASSERT_TRUE(WaitUntil([&] { return second.Run(kServe).empty(); }));
  EXPECT_TRUE(WaitUntil([&] {
    return AsStranger(login(), "wireupctl refusals 2").find("user1") != std::string::npos;
  }));
  const std::string count = second.Run("reach count 127.0.0.1 5000");
  EXPECT_EQ(second.Run("sleep 0.3; reach count 127.0.0.1 5000"), count);
}

TEST_F(UdpTest, NamesAreStillResolvedAfterEightyThousandFlows) {
  ASSERT_NO_FATAL_FAILURE(Start({.nodes = 1}));
  AsRoot(login(), "reach serve :: 53; reach serve :: 8053");
  JobShell script(login(), "sbatch --wrap");
  EXPECT_EQ(script.Run(Python(R"(for _ in range(2):
    caller = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    for port in range(10000, 50000): caller.sendto(b"k", ("10.1.0.201", port)))")),
            "");
  for (const int port : {53, 8053}) {
    EXPECT_EQ(script.Run(Try("10.1.0.201", port)), kReached);
    EXPECT_EQ(AsStranger(node(0), Try("10.1.0.201", port)), kReached);
  }
}

TEST_F(UdpTest, BroadcastsAndMulticastsComeOnlyFromTheUser) {
  ASSERT_NO_FATAL_FAILURE(Start());
  JobShell script(login(), "sbatch -w nid00001 --wrap");
  ASSERT_EQ(script.Run(kServe), "");
  const std::string to_all =
      "for all in 10.1.0.255 224.0.0.1 ff02::1%eth0; do reach send $all 5000 1; done";
  int expected = 0;
  for (const Host* host : {&node(0), &node(1), &login()}) {
    SCOPED_TRACE(host->name());
    AsRoot(*host, "ip route add 224.0.0.0/4 dev eth0");
    EXPECT_EQ(AsStranger(*host, to_all), "");
    EXPECT_EQ(Output(*host, to_all), "");
    ExpectCount(script, expected += 3);
  }
}

}  // namespace
}  // namespace wireup::cluster
