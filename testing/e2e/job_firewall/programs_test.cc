// Slurm's commands and users' programs work behind the firewall with no option.

#include <string>
#include <utility>

#include "testing/e2e/job_firewall/fixture.h"

namespace wireup::cluster {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;

class ProgramsTest : public JobFirewallTest {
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
};

TEST_F(ProgramsTest, AProgramOfSlurmsLibpmiRunsWhereverItsSrunIs) { ExpectLibpmiToWork({}); }

TEST_F(ProgramsTest, ItRunsWhereSlurmHasOnlyIpv6) {
  ExpectLibpmiToWork({.addresses = Addresses::kIpv6});
}

TEST_F(ProgramsTest, ItRunsWhereSlurmListensOnOneAddress) {
  ExpectLibpmiToWork({.slurm_conf = {"CommunicationParameters=EnableIPv6,NoInAddrAny"}});
}

TEST_F(ProgramsTest, SallocAndSattachWorkInsideAJob) { ExpectSallocAndSattachToWork({}); }

TEST_F(ProgramsTest, TheyWorkWithSrunPortRange) {
  ExpectSallocAndSattachToWork({.slurm_conf = {"SrunPortRange=61000-63999"}});
}

// As where SlurmctldHost gives a floating address.
TEST_F(ProgramsTest, SlurmctldReachesAnSrunInAJobFromAnotherOfItsAddresses) {
  ASSERT_NO_FATAL_FAILURE(Start());
  AsRoot(login(), R"(ip address add 10.1.0.250 dev eth0
    ip address add fd00:1::250 dev eth0 nodad
    ip route add 10.1.0.1 dev eth0 src 10.1.0.250
    ip route add fd00:1::1 dev eth0 src fd00:1::250)");
  JobShell script(login(), "sbatch -w nid00001 --wrap");
  ExpectAHeldJobToRun(script, "srun -Q -H -J held");
}

TEST_F(ProgramsTest, MpiLaunchersAndSrunWorkInsideAJob) {
  ASSERT_NO_FATAL_FAILURE(
      Start({.plugins = {"slurm_plugins/mpi_pmi2.so"},
             .programs = {"testing/programs/mpi_hello", "testing/programs/openmpi_hello"}}));
  JobShell script(login(), "sbatch -N2 -n2 --wrap");
  for (const char* command :
       {"mpiexec.mpich mpi_hello", "srun --mpi=pmi2 mpi_hello", "srun --mpi=pmi2 openmpi_hello",
        "mpirun.openmpi --bind-to none --mca btl tcp,self openmpi_hello"}) {
    const std::string output = script.Run(command);
    EXPECT_THAT(output, HasSubstr("rank=0 size=2 node=nid00001")) << command;
    EXPECT_THAT(output, HasSubstr("rank=1 size=2 node=nid00002")) << command;
  }
  // Here srun, and so the step's leader, is outside the job.
  for (const std::string program : {"mpi_hello", "openmpi_hello"}) {
    EXPECT_THAT(Output(login(), "srun -N2 --mpi=pmi2 " + program),
                ContainsRegex("rank=1 size=2 node=nid00002 .* wireup=[0-9]"));
  }
  EXPECT_EQ(script.Run("srun -N1 -n1 -w nid00002 srun --overlap -N1 -n1 -w nid00001 hostname"),
            "nid00001");
  // This srun makes a job of its own, on another node or the same.
  const std::string srun = "env -i SLURM_CONF=$SLURM_CONF PATH=$PATH timeout -s KILL 50 srun ";
  for (const std::string name : {"nid00001", "nid00002"}) {
    EXPECT_EQ(script.Run(srun + "-Q -w " + name + " hostname"), name);
  }
  EXPECT_THAT(script.Run(srun + "-N2 --mpi=pmi2 mpi_hello"), HasSubstr("rank=1 size=2"));
  // slurmctld reaches it too.
  script.Run(srun + "bash -c 'scontrol notify $SLURM_JOB_ID hello; sleep 50' &>notified &");
  EXPECT_TRUE(WaitUntil([&] { return Output(login(), "grep -c 'srun: hello' notified") == "1"; }));
}

TEST_F(ProgramsTest, SlurmsCommandsWorkInsideAJobUnderAdmitJob) {
  ASSERT_NO_FATAL_FAILURE(Start({.plugins = {"slurm_plugins/mpi_pmi2.so"},
                                 .programs = {"testing/programs/mpi_hello"},
                                 .files = {{"wireup.conf", "JobFirewallAdmit=job\n"}}}));
  JobShell script(login(), "sbatch -N2 -n2 --wrap");
  const std::string outside = "env -i SLURM_CONF=$SLURM_CONF PATH=$PATH timeout -s KILL 50 ";
  for (const std::string& launcher : {std::string("mpiexec.mpich"), std::string("srun --mpi=pmi2"),
                                      outside + "srun -N2 --mpi=pmi2"}) {
    EXPECT_THAT(script.Run(launcher + " mpi_hello"), HasSubstr("rank=1 size=2")) << launcher;
  }
  EXPECT_THAT(Output(login(), "srun -N2 --mpi=pmi2 mpi_hello"), HasSubstr("rank=1 size=2"));
  ExpectAHeldJobToRun(script, "salloc -Q -H -J held srun");
}

TEST_F(ProgramsTest, DaskHasItsSchedulerWorkersAndClientInThreePlaces) {
  ASSERT_NO_FATAL_FAILURE(Start());
  ASSERT_OK(login()
                .Shell(R"(run='/usr/bin/python3 -m distributed.cli'
    sbatch -w nid00001 --wrap "$run.dask_scheduler --no-dashboard --port 8786"
    sbatch -N2 --wrap "srun $run.dask_worker --no-nanny --no-dashboard --nthreads 1 nid00001:8786")")
                .status());
  EXPECT_EQ(Output(login(), Python(R"(import distributed
client = distributed.Client("nid00001:8786", timeout=50)
client.wait_for_workers(2)
first, second = sorted(client.scheduler_info()["workers"])
name = client.submit(socket.gethostname, workers=[first])
print(client.submit(lambda text: text + " " + socket.gethostname(), name, workers=[second]).result()))")),
            "nid00001 nid00002");
  EXPECT_THAT(AsStranger(login(), Try("10.1.0.1", 8786)), HasSubstr("tcp=refused"));
}

// The second node stands for the user's laptop.
TEST_F(ProgramsTest, ANotebookOpensThroughSshForItsUserOnly) {
  ASSERT_NO_FATAL_FAILURE(Start());
  AsRoot(login(), R"(echo sshd:x:60999:60999::/run/sshd:/bin/false >>/mnt/etc/passwd
    mkdir /run/sshd
    ssh-keygen -q -t ed25519 -N '' -f /run/host_key
    /usr/sbin/sshd -f /dev/null -h /run/host_key)");
  JobShell script(login(), "sbatch -w nid00001 --wrap");
  script.Run("echo hello >page; /usr/bin/python3 -m http.server 8888 &>/dev/null &");
  ASSERT_TRUE(WaitUntil([&] { return !Output(node(0), "ss -Htln sport 8888").empty(); }));
  const auto fetch = [&](User user) {
    return Output(node(1),
                  absl::StrCat(R"(mkdir -m 700 .ssh; cd .ssh
      ssh-keygen -q -t ed25519 -N '' -f id_ed25519; cp id_ed25519.pub authorized_keys
      ssh -F none -q -o StrictHostKeyChecking=no -o ConnectionAttempts=9 -fN -L $UID:nid00001:8888 login
      )",
                               Python(R"(import os, urllib.request
try: print(urllib.request.urlopen(f"http://127.0.0.1:{os.getuid()}/page").read().decode())
except ConnectionError: print("no page"))")),
                  user);
  };
  EXPECT_EQ(fetch(kUser), "hello");
  EXPECT_EQ(fetch(kOtherUser), "no page");
}

TEST_F(ProgramsTest, WorksWithSrunPortRangeAndAStepManager) {
  // Slurm ignores enable_stepmgr before 24.05.
  ASSERT_NO_FATAL_FAILURE(Start({.slurm_conf = {"SrunPortRange=62000-62999", "PrologFlags=Contain",
                                                "SlurmctldParameters=enable_stepmgr"}}));
  JobShell script(login(), "sbatch -N2 --wrap");
  ASSERT_EQ(script.Run("reach serve :: 62999"), "");
  EXPECT_EQ(script.Run("srun -N1 -w nid00002 " + Try("10.1.0.1", 62999)), kReached);
  EXPECT_EQ(AsStranger(login(), Try("10.1.0.1", 62999)), kRefused);
  EXPECT_EQ(script.Run("srun -N1 --network=open printenv WIREUP_NETWORK"), "open");
}

}  // namespace
}  // namespace wireup::cluster
