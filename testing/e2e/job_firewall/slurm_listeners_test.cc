// Slurm's own code in a job is called on ports that the kernel chooses. It is reached there, and
// the job's other listeners are not.

#include <csignal>
#include <string>
#include <utility>

#include "testing/e2e/job_firewall/fixture.h"

namespace wireup::cluster {
namespace {

using ::testing::ContainsRegex;

// Listens on PORT from a background process, which has loaded LIBRARY, and echoes one byte.
constexpr char kServer[] = R"(import ctypes, os, select, socket, sys
port, backlog, blocking, library = sys.argv[1:]
ctypes.CDLL(library)
listener = socket.create_server(("", int(port)), family=socket.AF_INET6, dualstack_ipv6=True,
                                backlog=int(backlog))
listener.setblocking(blocking == "blocking")
while os.fork() == 0:
    select.select([listener], [], [])
    caller, _ = listener.accept()
    caller.send(caller.recv(1))
    caller.close()
)";

class SlurmListenersTest : public JobFirewallTest {
 protected:
  // With that library, srun connects to the tasks.
  void ExpectLibpmiToWork(Options options) {
    // Each Slurm works only with its own.
    const std::string program =
        "env LD_LIBRARY_PATH=" + options.slurm_prefix + "/lib exchange_pmi1 | wc -l";
    options.cpus_per_node = 40;
    options.programs = {"testing/programs/exchange_pmi1"};
    ASSERT_NO_FATAL_FAILURE(Start(std::move(options)));
    EXPECT_EQ(Output(login(), "srun -Q -N2 printenv WIREUP_NETWORK"), "isolated\nisolated");
    // Beyond 32 tasks on a node, srun calls several of them.
    EXPECT_EQ(Output(login(), "srun -Q -N2 -n42 " + program), "42");
    JobShell script(login(), "sbatch -N2 --wrap");
    EXPECT_EQ(script.Run("srun " + program), "2");
    EXPECT_EQ(
        Output(login(), "srun -N2 --jobid=" + script.Run("echo $SLURM_JOB_ID") + " " + program),
        "2");
  }

  void ExpectSallocAndSattachToWork(Options options) {
    ASSERT_NO_FATAL_FAILURE(Start(std::move(options)));
    JobShell target(login(), "sbatch -w nid00001 --wrap");
    const std::string id = target.Run("echo $SLURM_JOB_ID");
    target.Run(
        "srun sh -c 'echo early; touch ready; until test -e go; do sleep 0.1; done' "
        ">/dev/null &");
    ASSERT_TRUE(WaitUntil([&] { return login().Shell("test -e ready").ok(); }));
    JobShell script(login(), "sbatch -w nid00002 --wrap");
    script.Run("{ sattach " + id + ".0; echo ended; } &>attached &");
    EXPECT_TRUE(WaitUntil([&] { return Output(login(), "cat attached") == "early"; }));
    EXPECT_TRUE(
        WaitUntil([&] { return Output(login(), "touch go; tail -1 attached") == "ended"; }));
    ExpectAHeldJobToRun(script, "salloc -Q -H -J held srun");
  }

  // slurmctld calls the waiting launcher when its job starts.
  void ExpectAHeldJobToRun(JobShell& script, const std::string& launcher) {
    script.Run("env -i SLURM_CONF=$SLURM_CONF PATH=$PATH " + launcher + " echo ran >held &");
    const std::string held = "squeue -h -n held -o %i";
    ASSERT_TRUE(WaitUntil([&] { return !Output(login(), held).empty(); }));
    AsRoot(login(), "scontrol release $(" + held + ")");
    EXPECT_TRUE(WaitUntil([&] { return Output(login(), "cat held") == "ran"; }));
  }

  void Serve(JobShell& job, const std::string& arguments) {
    ASSERT_OK(login().WriteFile("/mnt/shared/server.py", kServer, 0644));
    ASSERT_EQ(job.Run("/usr/bin/python3 /mnt/shared/server.py " + arguments), "");
  }

  static std::string Connect(const std::string& address, int port) {
    return absl::StrCat("reach from ", address, " ", port, " 0");
  }
};

TEST_F(SlurmListenersTest, AProgramOfSlurmsLibpmiRunsWhereverItsSrunIs) { ExpectLibpmiToWork({}); }

TEST_F(SlurmListenersTest, ItRunsWhereSlurmHasOnlyIpv6) {
  ExpectLibpmiToWork({.addresses = Addresses::kIpv6});
}

TEST_F(SlurmListenersTest, ItRunsWhereSlurmListensOnOneAddress) {
  ExpectLibpmiToWork({.slurm_conf = {"CommunicationParameters=EnableIPv6,NoInAddrAny"}});
}

TEST_F(SlurmListenersTest, SallocAndSattachWorkInsideAJob) { ExpectSallocAndSattachToWork({}); }

TEST_F(SlurmListenersTest, TheyWorkWithSrunPortRange) {
  ExpectSallocAndSattachToWork({.slurm_conf = {"SrunPortRange=61000-63999"}});
}

// As where SlurmctldHost gives a floating address.
TEST_F(SlurmListenersTest, SlurmctldReachesAnSrunInAJobFromAnotherOfItsAddresses) {
  ASSERT_NO_FATAL_FAILURE(Start());
  AsRoot(login(), R"(ip address add 10.1.0.250 dev eth0
    ip address add fd00:1::250 dev eth0 nodad
    ip route add 10.1.0.1 dev eth0 src 10.1.0.250
    ip route add fd00:1::1 dev eth0 src fd00:1::250)");
  JobShell script(login(), "sbatch -w nid00001 --wrap");
  ExpectAHeldJobToRun(script, "srun -Q -H -J held");

  Serve(script, "65000 4096 blocking libc.so.6");
  for (const std::string address : {"10.1.0.1", "fd00:1::1"}) {
    EXPECT_EQ(script.Run(Connect(address, 65000)), "reached") << address;
    EXPECT_EQ(Output(login(), Connect(address, 65000)), "refused") << address;
  }
}

TEST_F(SlurmListenersTest, AListenerThatDiffersFromLibpmisInOneWayStaysGuarded) {
  ASSERT_NO_FATAL_FAILURE(Start());
  JobShell script(login(), "sbatch -w nid00001 --wrap");
  JobShell other(login(), "sbatch -w nid00001 --wrap");
  Serve(script, "40000 4096 blocking libpmi.so.0");
  Serve(script, "40001 4096 blocking libc.so.6");
  Serve(script, "40002 4096 polling libpmi.so.0");
  Serve(script, "40003 64 blocking libpmi.so.0");
  Serve(script, "5000 4096 blocking libpmi.so.0");
  for (const std::string address : {"10.1.0.1", "fd00:2::1"}) {
    EXPECT_EQ(Output(login(), Connect(address, 40000)), "reached");
    for (const int port : {40001, 40002, 40003, 5000}) {
      SCOPED_TRACE(Connect(address, port));
      EXPECT_EQ(script.Run(Connect(address, port)), "reached");
      EXPECT_EQ(other.Run(Connect(address, port)), "refused");
      EXPECT_EQ(Output(login(), Connect(address, port)), "refused");
      EXPECT_EQ(Output(node(0), Connect(address, port), kRoot), "refused");
    }
  }
  EXPECT_THAT(AsRoot(node(0), "wireupctl jobs"), ContainsRegex(" 61001 +none +none +24\n"));
  // Each answer came to the first SYN.
  EXPECT_THAT(AsRoot(login(), "nstat -saz TcpExtTCPSynRetrans"), ContainsRegex("Retrans +0 "));
}

TEST_F(SlurmListenersTest, VerdictsPassASitesFirewallThatTracksConnections) {
  ASSERT_NO_FATAL_FAILURE(Start({.nodes = 1}));
  AsRoot(node(0), R"(nft 'table inet site {
    chain pre { type filter hook prerouting priority 10; fib saddr . iif oif missing drop; }
    chain in { type filter hook input priority 0; policy drop; ct state invalid drop
      ct state established,related accept; iif lo accept; meta l4proto ipv6-icmp accept
      tcp flags & (syn | ack) == syn accept; }; }')");
  JobShell script(login(), "sbatch --wrap");
  Serve(script, "40000 4096 blocking libpmi.so.0");
  Serve(script, "40001 4096 blocking libc.so.6");
  for (const std::string address : {"10.1.0.1", "fd00:2::1"}) {
    EXPECT_EQ(Output(login(), Connect(address, 40000)), "reached") << address;
    EXPECT_EQ(Output(login(), Connect(address, 40001)), "refused") << address;
  }
}

TEST_F(SlurmListenersTest, TheLogNamesAnotherReaderOfItsLogGroup) {
  ASSERT_NO_FATAL_FAILURE(Start({.nodes = 1}));
  cluster_->StopDaemon(node(0), SIGKILL);
  // The request binds group 299.
  Process reader = node(0).Start({"/usr/bin/python3", "-uc", R"(import socket, struct, sys
log = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 12)
log.send(struct.pack("IHHII", 28, 0x401, 1, 0, 0) + struct.pack(">2xH", 299) +
         struct.pack("HHB3x", 5, 1, 1))
print("bound")
sys.stdin.read())"},
                                 {.user = kRoot, .keep_input_open = true});
  ASSERT_TRUE(reader.WaitForOutput("bound")) << reader.err();
  ASSERT_OK(cluster_->StartDaemon(node(0)));
  EXPECT_TRUE(Logs(0, "may hang in jobs: cannot read netfilter's log group 299"));

  JobShell script(login(), "sbatch --wrap");
  Serve(script, "40000 4096 blocking libpmi.so.0");
  reader.CloseInput();
  EXPECT_EQ(Output(login(), Connect("10.1.0.1", 40000)), "reached");
}

TEST_F(SlurmListenersTest, OnlyRootOnTheNodeCanGiveAVerdict) {
  ASSERT_NO_FATAL_FAILURE(Start());
  JobShell script(login(), "sbatch -w nid00001 --wrap");
  Serve(script, "40000 4096 blocking libc.so.6");
  for (const Host* host : {&login(), &node(0), &node(1)}) {
    AsRoot(*host, R"(nft 'table inet sender { chain out { type filter hook output priority 0;
      tcp dport 40000 tcp flags == syn @th,108,1 set 1 tcp urgptr set 0x8000; }; }')");
    EXPECT_EQ(Output(*host, Connect("10.1.0.1", 40000)), "refused") << host->name();
    EXPECT_EQ(Output(*host, Connect("10.1.0.1", 40000), kRoot),
              host == &node(0) ? "reached" : "refused");
  }
}

TEST_F(SlurmListenersTest, ACallerWaitsWhileSlurmdIsDown) {
  ASSERT_NO_FATAL_FAILURE(Start({.nodes = 1}));
  JobShell script(login(), "sbatch --wrap");
  Serve(script, "40000 4096 blocking libpmi.so.0");
  Serve(script, "40001 4096 blocking libc.so.6");
  cluster_->StopDaemon(node(0), SIGKILL);
  EXPECT_EQ(script.Run(Connect("10.1.0.1", 40001)), "reached");
  Process admitted = login().Start({"bash", "-c", Connect("10.1.0.1", 40000)});
  Process refused = login().Start({"bash", "-c", Connect("10.1.0.1", 40001)});
  ASSERT_TRUE(WaitUntil([&] {
    return Output(login(), "ss -Htn state syn-sent '( dport = 40000 or dport = 40001 )' | wc -l") ==
           "2";
  }));
  ASSERT_OK(cluster_->StartDaemon(node(0)));
  EXPECT_EQ(admitted.Wait().out, "reached\n");
  EXPECT_EQ(refused.Wait().out, "refused\n");
}

}  // namespace
}  // namespace wireup::cluster
