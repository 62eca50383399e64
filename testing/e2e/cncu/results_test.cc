// What a job under job_container/cncu leaves for its user: its starting directory and its outputs.

#include <cstdlib>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "testing/cluster/cluster.h"
#include "testing/cluster/configuration.h"
#include "testing/status_matchers.h"

namespace wireup::cluster {
namespace {

using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr char kPlugin[] = "slurm_plugins/job_container_cncu.so";
constexpr char kSelect[] = "JobContainerType=job_container/cncu";
constexpr char kContain[] = "PrologFlags=Contain";

// It lasts for as long as the node has a file /run/hold.
constexpr char kProlog[] =
    "#!/bin/sh\nwhile test -e /run/hold; do touch /run/held; sleep 0.1; done\n";

class NodesTest : public ::testing::Test {
 protected:
  void Start(const Options& options) { ASSERT_OK_AND_ASSIGN(cluster_, Cluster::Create(options)); }

  void TearDown() override {
    if (cluster_ == nullptr) return;
    // Slurm's own plugin of this name would keep the same files, but never logs this.
    const std::string ours =
        absl::StrCat("grep -q '/cncu: job .*: reclaimed ' ", kLogDir, "/*.log");
    EXPECT_TRUE(WaitUntil([&] { return login().Shell(ours, {.user = kRoot}).ok(); }));
    if (HasFailure()) std::cerr << cluster_->LogTails();
  }

  Host& login() { return cluster_->login(); }
  Host& node(int index = 0) { return cluster_->node(index); }

  static std::string Output(const Host& host, const std::string& script, const User& user = kUser) {
    const Result result = host.Shell(script, {.user = user});
    EXPECT_OK(result.status()) << script;
    return result.out;
  }

  void Batch(const std::string& arguments) {
    Output(login(), "sbatch -Q " + arguments);
    ExpectNoContainer();
  }

  void AwaitFile(const Host& host, const std::string& path) {
    ASSERT_TRUE(WaitUntil([&] { return host.Run({"test", "-e", path}).ok(); })) << path;
  }

  // Starts a job on two nodes, whose script runs `command` after Resume.
  void PauseBefore(const std::string& command) {
    Output(login(), absl::StrCat("sbatch -Q -N2 -o said --wrap 'srun true; touch ran; ",
                                 "until test -e resume; do sleep 0.1; done; ", command, "'"));
    AwaitFile(login(), "ran");
  }
  void Resume() { Output(login(), "touch resume"); }

  void ExpectNoContainer() {
    ASSERT_OK(cluster_->WaitUntilIdle());
    for (int index = 0; index < cluster_->node_count(); ++index) {
      const std::string list =
          absl::StrCat("shopt -s nullglob; echo ", kSpoolDir, "/cncu/* /tmp/wireup-job-*");
      EXPECT_TRUE(WaitUntil([&] { return Output(node(index), list, kRoot) == "\n"; }))
          << Output(node(index), list, kRoot);
    }
  }

  std::unique_ptr<Cluster> cluster_;
};

class ResultsTest : public NodesTest {
 protected:
  void SetUp() override {
    ASSERT_NO_FATAL_FAILURE(
        Start({.plugins = {kPlugin, "slurm_plugins/mpi_pmi2.so"},
               .programs = {"testing/programs/mpi_hello"},
               .slurm_conf = {kSelect, kContain, "Prolog=/mnt/bin/prolog",
                              "SchedulerType=sched/backfill", "MessageTimeout=30"}}));
    ASSERT_OK(login().WriteFile("/mnt/bin/prolog", kProlog, 0755));
  }

  void TearDown() override {
    if (cluster_ == nullptr) return;
    ExpectNoContainer();
    EXPECT_THAT(cluster_->Log(node()), HasSubstr(": reclaimed "));
    NodesTest::TearDown();
  }
};

TEST_F(ResultsTest, AJobThatStartsInTmpOrFallsBackToItKeepsItsResults) {
  Batch("-w nid00001 -D /tmp -o said --wrap 'echo 42 >result; touch /dev/shm/scratch'");
  Output(login(), "mkdir /tmp/login; cd /tmp/login; srun -w nid00001 sh -c 'echo 43 >fallen'");
  ExpectNoContainer();
  EXPECT_EQ(Output(node(), "cd /tmp; cat said result fallen; ls /dev/shm"), "42\n43\n");
}

TEST_F(ResultsTest, AJobThatStartsBelowTmpKeepsItsResultsAndSeesNothingElse) {
  Output(node(),
         "mkdir /tmp/run /tmp/other; cd /tmp/run; echo given >in;"
         "sbatch -Q -W -o out -w nid00001 --wrap 'srun cp in kept; ls /tmp'");
  EXPECT_EQ(Output(node(), "cd /tmp/run; cat out; srun -w nid00001 cat kept"), "run\ngiven\n");
}

TEST_F(ResultsTest, ANodeKnowsTheStartingDirectoryWithoutSlurmctld) {
  Output(node(), "mkdir /tmp/work");
  ASSERT_OK(node().WriteFile("/run/hold", ""));
  Output(login(), "sbatch -Q -w nid00001 -D /tmp/work --wrap 'echo 42 >result'");
  AwaitFile(node(), "/run/held");
  cluster_->StopDaemon(login());
  Output(node(), "rm /run/hold", kRoot);
  ASSERT_TRUE(WaitUntil([&] { return !node().Processes("slurmstepd: [1.extern]").empty(); }));
  ASSERT_OK(cluster_->StartDaemon(login()));
  ExpectNoContainer();
  EXPECT_EQ(node().ReadFile("/tmp/work/result"), "42\n");
}

TEST_F(ResultsTest, AnOutputIsOneFileForTheNodeAndTheJobFromItsFirstByte) {
  Output(login(), R"sh(sbatch -Q -w nid00001 -D /usr -o /tmp/out --wrap '
      echo first; until grep -q reply /tmp/out; do sleep 0.1; done; echo last')sh");
  ASSERT_TRUE(WaitUntil([&] { return node().ReadFile("/tmp/out") == "first\n"; }));
  Output(node(), "echo reply >>/tmp/out");
  ExpectNoContainer();
  EXPECT_EQ(node().ReadFile("/tmp/out"), "first\nreply\nlast\n");
}

TEST_F(ResultsTest, AnOutputIsWholeWhenSrunReturns) {
  EXPECT_EQ(Output(node(), R"sh(for directory in /tmp ~; do cd $directory
      srun -w nid00001 -o /tmp/out.%t echo plain; cat /tmp/out.0
      srun -w nid00001 -l -o /dev/shm/out.%N echo labelled; cat /dev/shm/out.nid00001; done)sh"),
            "plain\n0: labelled\nplain\n0: labelled\n");
}

TEST_F(ResultsTest, WhatSrunItselfOpensInAScriptStaysWhereverItsStepRuns) {
  Output(node(), "echo old | tee /tmp/here /tmp/appended");
  Output(login(), R"sh(sbatch -Q -N2 -o said --wrap '
      srun -N1 -n1 -w nid00001 -o /tmp/here -e /tmp/errors sh -c "hostname; echo error >&2"
      srun -N1 -n1 -w nid00002 --export=NONE -o /tmp/there /bin/hostname
      srun -N1 -n1 -w nid00002 --open-mode=append -o /tmp/appended hostname
      env -i SLURM_CONF=$SLURM_CONF SLURMD_NODENAME=$SLURMD_NODENAME $(which srun) -o /tmp/inner /bin/echo job
      for node in 1 2; do
        env -u SLURMD_NODENAME srun -N1 -n1 -w nid0000$node -o /tmp/login$node echo login$node; done
      bash -c "srun -N1 -n1 hostname >>/tmp/scratch 3>>/tmp/more; true"
      touch ran; until test -e seen; do sleep 0.1; done')sh");
  AwaitFile(login(), "ran");
  EXPECT_EQ(Output(node(), "cat /tmp/{here,errors,there,appended,inner,login?}; touch seen"),
            "nid00001\nerror\nnid00002\nold\nnid00002\njob\nlogin1\nlogin2\n");
  ExpectNoContainer();
  EXPECT_EQ(Output(node(), "ls /tmp"), "appended\nerrors\nhere\ninner\nlogin1\nlogin2\nthere\n");
}

TEST_F(ResultsTest, AStepWaitsWhileTheSlurmdOfItsSrunIsRestarted) {
  PauseBefore("srun -N1 -n1 -w nid00002 -o /tmp/out hostname");
  cluster_->StopDaemon(node(0));
  Resume();
  ASSERT_TRUE(WaitUntil([&] { return !node(1).Processes("slurmstepd: [1.1]").empty(); }));
  ASSERT_OK(cluster_->StartDaemon(node(0)));
  ExpectNoContainer();
  EXPECT_EQ(Output(node(), "cat said /tmp/out"), "nid00002\n");
}

TEST_F(ResultsTest, AStoppingSlurmdWaitsForOurThreadsBeforeItUnloadsWhatTheyCall) {
  PauseBefore("srun -N1 -n1 -w nid00002 -o /tmp/out hostname");
  cluster_->SignalDaemon(node(0), SIGSTOP);
  Resume();
  // The second slurmd has passed the step's question on, and waits for the first to take it.
  const std::string calls = absl::StrCat("ss -Htnp dport ", kNodePort);
  ASSERT_TRUE(
      WaitUntil([&] { return absl::StrContains(Output(node(1), calls, kRoot), "\"slurmd\""); }));
  cluster_->SignalDaemon(node(1), SIGTERM);
  const auto has_ended = [&] {
    return absl::StrContains(cluster_->Log(node(1)), "shutdown completing");
  };
  EXPECT_FALSE(WaitUntil(has_ended, absl::Seconds(2)));
  cluster_->SignalDaemon(node(0), SIGCONT);
  EXPECT_TRUE(WaitUntil(has_ended));
  EXPECT_THAT(cluster_->Log(node(1)), Not(HasSubstr("auth")));
  ASSERT_OK(cluster_->RestartDaemon(node(1)));
  ExpectNoContainer();
  EXPECT_EQ(Output(node(), "cat said /tmp/out"), "nid00002\n");
}

// The first node's launch fails, and the other's would go on.
TEST_F(ResultsTest, NoTaskWritesAnOutputThatSrunsNodeHasNotKept) {
  PauseBefore(R"sh(srun -o /tmp/out sh -c "echo result; touch wrote"; touch returned)sh");
  cluster_->StopDaemon(node(0));
  Resume();
  AwaitFile(login(), "returned");
  // The step does not outlast its srun.
  ASSERT_TRUE(WaitUntil([&] { return node(1).Processes("slurmstepd: [1.1").empty(); }));
  ASSERT_OK(cluster_->StartDaemon(node(0)));
  ExpectNoContainer();
  EXPECT_EQ(Output(node(), "ls wrote 2>&-; true"), "");
}

TEST_F(ResultsTest, ARunningJobsStepsGoOnWhileRunIsFull) {
  PauseBefore("srun -N1 -n1 -w nid00002 -o /tmp/out hostname");
  for (const Host* host : {&node(0), &node(1)}) {
    Output(*host, "mount -o remount,nr_inodes=500 /run && ! touch /run/filler{1..500}", kRoot);
  }
  Resume();
  ExpectNoContainer();
  EXPECT_EQ(Output(node(), "cat said /tmp/out"), "nid00002\n");
}

TEST_F(ResultsTest, OutputsStayWhileTheJobsTmpIsFull) {
  ASSERT_OK(cluster_->WriteConfig("wireup.conf", "CncuDirectories=/tmp\nCncuMemorySize=4M\n"));
  Batch(R"sh(-w nid00001 -o /tmp/out --wrap 'cat /dev/zero 2>&- >/tmp/full
      srun -o /tmp/out.%t echo step; cat /tmp/out.0')sh");
  EXPECT_EQ(Output(node(), "cat /tmp/out /tmp/out.0"), "step\nstep\n");
}

TEST_F(ResultsTest, AnOutputInAFolderThatOnlyTheJobHasIsKeptAndTheUserIsToldWhere) {
  Batch(R"sh(-w nid00001 -o said --wrap 'mkdir /tmp/w; echo given >/tmp/w/in.0; mkfifo /tmp/silent
      srun -i /tmp/w/in.%t -o /tmp/w/%t cat <>/tmp/silent; srun -o /tmp/w/all cat /tmp/w/0; rm -r /tmp/w')sh");
  const std::string said = Output(login(), "cat said");
  EXPECT_THAT(said, HasSubstr("nid00001 keeps the job's /tmp/w/0 as /tmp/slurm-1/w/0\n"));
  EXPECT_THAT(said, HasSubstr("nid00001 keeps the job's /tmp/w/all as /tmp/slurm-1/w/all\n"));
  EXPECT_EQ(Output(node(), "cat /tmp/slurm-1/w/*"), "given\ngiven\n");
}

TEST_F(ResultsTest, AnotherUsersFileIsRefusedAsWithNoContainer) {
  Output(node(), "echo theirs >/tmp/out.0", kOtherUser);
  EXPECT_THAT(login().Shell("srun -w nid00001 -o /tmp/out.%t echo ours").err,
              HasSubstr("launch failed"));
  EXPECT_EQ(node().ReadFile("/tmp/out.0"), "theirs\n");
}

TEST_F(ResultsTest, AJobThatFillsItsTmpStillRunsMpi) {
  ASSERT_OK(cluster_->WriteConfig("wireup.conf", "CncuMemorySize=64M\n"));
  Output(node(), "mount -o remount,size=80M /tmp", kRoot);
  Batch(R"sh(-n2 -w nid00001 -o said --wrap 'cat /dev/zero 2>&- >/tmp/full; du -m /tmp/full
      srun --mpi=pmi2 mpi_hello')sh");
  EXPECT_THAT(Output(login(), "cat said"), ContainsRegex("^80\t/tmp/full\n"));
}

TEST_F(ResultsTest, SbcastReachesEveryComponent) {
  for (const User& user : {kUser, kRoot}) {
    EXPECT_EQ(Output(login(), R"sh(echo cargo >cargo; salloc -Q -N1 : -N1 sh -c '
        srun true : true && sbcast cargo /tmp/cargo && srun cat /tmp/cargo : cat /tmp/cargo')sh",
                     user),
              "cargo\ncargo\n");
  }
  ExpectNoContainer();
  for (const Host* host : {&node(0), &node(1)}) EXPECT_EQ(Output(*host, "ls /tmp"), "");
}

TEST_F(ResultsTest, SbcastWaitsForANodeThatIsStillInItsProlog) {
  ASSERT_OK(node(1).WriteFile("/run/hold", ""));
  Output(login(),
         "echo cargo >cargo; sbatch -Q -N2 -o said --wrap 'sbcast cargo /tmp/cargo && srun cat "
         "/tmp/cargo'");
  ASSERT_TRUE(
      WaitUntil([&] { return absl::StrContains(cluster_->Log(node(1)), "sbcast req_uid"); }));
  Output(node(1), "rm /run/hold", kRoot);
  ExpectNoContainer();
  EXPECT_EQ(Output(node(1), "cat said; ls /tmp"), "cargo\ncargo\n");
}

TEST_F(ResultsTest, AStepWithNoAllocationRunsOnTheNodeAndLeavesNoContainer) {
  Output(login(), "srun -w nid00001 true; srun -Z -w nid00001 touch /tmp/made", kRoot);
  ExpectNoContainer();
  EXPECT_EQ(Output(node(), "ls /tmp"), "made\n");
}

TEST_F(ResultsTest, ASitesSpankConfigurationStillHolds) {
  Output(login(), "srun -w nid00001 true");
  // Only the node gets it, so that srun still starts.
  ASSERT_OK(cluster_->WriteConfig("plugstack.conf", "include /run/site/*.conf\n"));
  ASSERT_OK(node().WriteFile("/run/site/a.conf", "optional /absent/site_plugin.so\n"));
  ASSERT_OK(node().WriteFile("/run/site/b.conf", "no such line\n"));
  EXPECT_EQ(Output(login(), "srun -w nid00001 ls /tmp"), "");
  EXPECT_THAT(cluster_->Log(node()),
              HasSubstr("[2.0] error: spank: /run/site/b.conf:1: Invalid line"));
}

// As in an ssh login, srun lacks the variable. It starts a job of its own, on another node.
constexpr char kSrunOfALogin[] = R"sh(sbatch -Q -o said -w nid00002 --wrap '
    env -i SLURM_CONF=$SLURM_CONF $(which srun) -w nid00001 -o /tmp/out /bin/hostname')sh";

TEST_F(NodesTest, SrunsOutputStaysIfItCallsFromAnotherAddressThanItsNodes) {
  ASSERT_NO_FATAL_FAILURE(
      Start({.plugins = {kPlugin}, .slurm_conf = {kSelect, kContain}, .second_interface = true}));
  Output(node(1),
         absl::StrCat("ip route add ", node(0).Ipv4Address(0), " dev eth0 src ",
                      node(1).Ipv4Address(1)),
         kRoot);
  Output(login(), kSrunOfALogin);
  ExpectNoContainer();
  EXPECT_EQ(Output(node(1), "cat said /tmp/out"), "nid00001\n");
}

TEST_F(NodesTest, SrunsOutputStaysIfItsHostNameIsNoneOfItsNodesNames) {
  ASSERT_NO_FATAL_FAILURE(Start({.plugins = {kPlugin}, .slurm_conf = {kSelect, kContain}}));
  cluster_->StopDaemon(node(1));
  Output(node(1), "hostname ip-10-0-0-2", kRoot);
  ASSERT_OK(cluster_->StartDaemon(node(1), {"-N", "nid00002"}));
  Output(login(), kSrunOfALogin);
  ExpectNoContainer();
  EXPECT_EQ(Output(node(1), "cat said /tmp/out"), "nid00001\n");
}

TEST_F(NodesTest, WhereNoHostHasItsNodesNameAStepStillWaitsForTheSlurmdOfItsSrun) {
  ASSERT_NO_FATAL_FAILURE(Start({.plugins = {kPlugin}, .slurm_conf = {kSelect, kContain}}));
  for (const Host* host : {&node(0), &node(1)}) {
    cluster_->StopDaemon(*host);
    Output(*host, "hostname cloud-" + host->name(), kRoot);
    ASSERT_OK(cluster_->StartDaemon(*host, {"-N", host->name()}));
  }
  PauseBefore("env -u SLURMD_NODENAME srun -N1 -n1 -w nid00002 -o /tmp/out hostname");
  cluster_->StopDaemon(node(0));
  Resume();
  EXPECT_FALSE(WaitUntil([&] { return absl::StrContains(cluster_->Log(node(1)), "[1.1] done"); },
                         absl::Seconds(2)));
  ASSERT_OK(cluster_->StartDaemon(node(0), {"-N", node(0).name()}));
  ExpectNoContainer();
  EXPECT_EQ(Output(node(), "cat said /tmp/out"), "cloud-nid00002\n");
}

TEST_F(NodesTest, SrunsOutputStaysIfTheSpoolIsNamedAfterTheHost) {
  ASSERT_NO_FATAL_FAILURE(Start({.plugins = {kPlugin},
                                 .slurm_conf = {kSelect, kContain, "SlurmdSpoolDir=/var/spool/%h",
                                                "NodeName=n[1-2] NodeHostname=nid[00001-00002]"}}));
  Batch("-N2 -o said --wrap 'srun -N1 -n1 -w n2 -o /tmp/out hostname'");
  EXPECT_EQ(Output(node(), "cat said /tmp/out"), "nid00002\n");
}

// The step's last node asks by way of its second and first, whose own task cannot start.
TEST_F(NodesTest, AWideStepsOutputIsTheNodesWhileItsFirstNodeIsStillInItsProlog) {
  ASSERT_NO_FATAL_FAILURE(
      Start({.nodes = 19,
             .plugins = {kPlugin},
             .slurm_conf = {kSelect, kContain, "Prolog=/mnt/bin/prolog", "MessageTimeout=60"}}));
  ASSERT_OK(login().WriteFile("/mnt/bin/prolog", kProlog, 0755));
  ASSERT_OK(node(1).WriteFile("/run/hold", ""));
  Output(login(), R"sh(sbatch -Q -N19 -o said --wrap '
      srun -N18 -n18 -x nid00001 -o /tmp/out hostname')sh");
  EXPECT_TRUE(
      WaitUntil([&] { return absl::StrContains(node().ReadFile("/tmp/out"), "nid00019"); }));
  Output(node(1), "rm /run/hold", kRoot);
  ExpectNoContainer();
  EXPECT_EQ(Output(node(), "cat said; sort -u /tmp/out | wc -l"), "18\n");
}

TEST_F(NodesTest, SrunsOutputStaysOnADynamicNode) {
  ASSERT_NO_FATAL_FAILURE(Start({.plugins = {kPlugin},
                                 .slurm_conf = {kSelect, kContain, "NodeName=nid00001 CPUs=1",
                                                "MaxNodeCount=4", "TreeWidth=65533"},
                                 .start_slurm = false}));
  ASSERT_OK(cluster_->StartDaemon(login()));
  ASSERT_OK(cluster_->StartDaemon(node(0)));
  ASSERT_OK(cluster_->StartDaemon(node(1), {"-Z"}));
  ASSERT_TRUE(WaitUntil([&] { return Output(login(), "sinfo -h -o %D%t") == "2idle\n"; }));
  Output(login(), kSrunOfALogin);
  ExpectNoContainer();
  EXPECT_EQ(Output(node(1), "cat said /tmp/out"), "nid00001\n");
}

TEST_F(NodesTest, JobsFromBeforeThePluginRunOnWithoutAContainer) {
  ASSERT_NO_FATAL_FAILURE(Start({.plugins = {kPlugin}}));
  // The second node has no step as its slurmd restarts. Slurm's times are whole seconds.
  Output(login(), R"sh(echo cargo >cargo; sbatch -Q -N2 -o said --wrap 'set -e
      srun sh -c "echo old >/tmp/old"; sleep 1; touch ran; until test -e on; do sleep 0.1; done
      sbcast cargo /tmp/cargo; srun cat /tmp/old /tmp/cargo')sh");
  AwaitFile(login(), "ran");
  ASSERT_OK(cluster_->WriteConfig(
      "slurm.conf", cluster_->WithContainerNames(
                        absl::StrCat(login().ReadFile(absl::StrCat(kConfigDir, "/slurm.conf")),
                                     kSelect, "\n", kContain, "\n"))));
  for (const Host* host : {&login(), &node(0), &node(1)}) ASSERT_OK(cluster_->RestartDaemon(*host));
  Output(login(), "touch on");
  ExpectNoContainer();
  EXPECT_THAT(login().Shell("cat said").SortedLines(), ElementsAre("cargo", "cargo", "old", "old"));
  EXPECT_THAT(Output(login(), "srun df /dev/shm"), HasSubstr("wireup-job-2"));
}

// WIREUP_OLD_PLUGINS is a folder with an earlier release's plugins.
TEST_F(NodesTest, ACancelledJobOfAnEarlierReleaseKeepsItsOutputs) {
  const char* old = std::getenv("WIREUP_OLD_PLUGINS");
  ASSERT_NO_FATAL_FAILURE(
      Start({.plugins = {old == nullptr ? kPlugin : absl::StrCat(old, "/job_container_cncu.so")},
             .slurm_conf = {kSelect, kContain}}));
  Output(login(), R"sh(sbatch -Q -w nid00001 -o /tmp/out --wrap 'trap "sleep 0.5" TERM
      echo script; echo step >/tmp/own; touch ran; until test -e upgraded; do sleep 0.1; done
      srun -o /tmp/task.%t cat /tmp/own; srun -o /tmp/all cat /tmp/own; touch done; sleep 600 & wait')sh");
  AwaitFile(login(), "ran");
  ASSERT_OK(cluster_->Upgrade(SlurmPrefix(), {kPlugin}));
  Output(login(), "touch upgraded");
  AwaitFile(login(), "done");
  Output(login(), "scancel 1");
  ExpectNoContainer();
  // The first releases saved the script's output in its working directory.
  EXPECT_EQ(Output(node(), "cat /tmp/out slurm-1-out 2>&- | head -n1; cat /tmp/task.0 /tmp/all"),
            "script\nstep\nstep\n");
  EXPECT_EQ(node().ReadFile("/tmp/own"), "");
}

}  // namespace
}  // namespace wireup::cluster
