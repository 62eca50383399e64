// An administrator's settings and mistakes, with every plugin on: what Slurm's daemons then do, and
// whether the doctor says the same.

#include <iostream>
#include <memory>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "testing/cluster/cluster.h"
#include "testing/cluster/configuration.h"
#include "testing/e2e/differential/sites.h"
#include "testing/status_matchers.h"

namespace wireup::cluster {
namespace {

using ::testing::AllOf;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr char kFence[] = "srun -N2 pmi_client.sh 2 'init; fence; finalize'";
constexpr char kSizeOfShm[] = "srun df -m --output=size /dev/shm | tail -n1 | xargs";

struct Switch {
  const char* name;
  const char* allow_open;  // The key that forbids --network=open, if it has one.
};

class SiteTest : public ::testing::Test {
 protected:
  void Start(Options options, const std::string& switch_driver = "none") {
    options.programs = {"slurm_plugins/wireupctl/wireupctl", "testing/e2e/pmi/pmi_client.sh"};
    ASSERT_OK_AND_ASSIGN(cluster_, Cluster::Create(OurSite(options, switch_driver)));
  }

  void TearDown() override {
    if (HasFailure() && cluster_ != nullptr) std::cerr << cluster_->LogTails();
  }

  Host& login() { return cluster_->login(); }
  Host& node(int index = 0) { return cluster_->node(index); }
  Result Shell(const std::string& script) { return login().Shell(script); }

  static std::string Doctor(const Host& host) {
    return host.Run({"wireupctl", "doctor"}, {.user = kRoot}).out;
  }

  // Runs the fixes that the doctor gives, which must be commands.
  static absl::Status Cure(const Host& host) {
    return host
        .Shell("wireupctl doctor | sed -n 's/^  fix  *//p' | grep . >/run/cure && sh -e /run/cure",
               {.user = kRoot})
        .status();
  }

  void Reconfigure() {
    // slurmctld can drop its answer to a step that ends meanwhile, which then waits a minute.
    ASSERT_OK(cluster_->WaitUntilIdle());
    ASSERT_OK(login().Run({"scontrol", "reconfigure"}, {.user = kRoot}).status());
  }

  std::unique_ptr<Cluster> cluster_;
};

class EachSwitchTest : public SiteTest, public ::testing::WithParamInterface<Switch> {};

TEST_P(EachSwitchTest, ATypoDrainsNoNodeStopsNoDaemonAndOpensNothing) {
  ASSERT_NO_FATAL_FAILURE(Start({}, GetParam().name));
  EXPECT_THAT(Doctor(node()), EndsWith("All is well.\n"));
  const std::string guard = GetParam().allow_open;
  ASSERT_OK(cluster_->WriteConfig(
      "wireup.conf", absl::StrCat("PimFenceWarning=30\nCncuMemorySize=1.5G\nCncuDirectories=tmp\n"
                                  "no pair\n",
                                  guard.empty() ? "" : guard + "=nope\n")));
  EXPECT_OK(Shell(kFence).status());
  ASSERT_NO_FATAL_FAILURE(Reconfigure());
  ASSERT_OK(cluster_->WaitUntilIdle());
  ASSERT_OK(cluster_->RestartDaemon(login()));
  ASSERT_OK(cluster_->RestartDaemon(node()));
  EXPECT_OK(Shell(kFence).status());
  EXPECT_EQ(Shell(kSizeOfShm).out, "1536\n");
  if (!guard.empty()) {
    EXPECT_NE(Shell("srun --network=open echo ran").out, "ran\n");
  }
  EXPECT_OK(cluster_->WaitUntilIdle());

  const auto names_each = AllOf(
      HasSubstr("wireup.conf:1: PimFenceWarning=30: unknown key; the nearest is PmiFenceWarning"),
      HasSubstr("wireup.conf:3: CncuDirectories=tmp"), HasSubstr("wireup.conf:4: "));
  EXPECT_THAT(cluster_->Log(node()), names_each);
  EXPECT_THAT(Doctor(node()),
              AllOf(names_each, EndsWith(guard.empty() ? "3 faults.\n" : "4 faults.\n")));
}

TEST_P(EachSwitchTest, ConfiglessNodesGetTheSettingsAndEachChange) {
  const std::string guard = GetParam().allow_open;
  const std::string cache = absl::StrCat(kSpoolDir, "/conf-cache");
  ASSERT_NO_FATAL_FAILURE(
      Start({.slurm_conf = {"SlurmctldParameters=enable_configless"},
             .files = {{"wireup.conf",
                        absl::StrCat("CncuMemorySize=8M\n", guard.empty() ? "" : guard + "=no\n")}},
             .daemon_environment = {absl::StrCat("SLURM_CONF=", cache, "/slurm.conf")},
             .start_slurm = false},
            GetParam().name));
  EXPECT_THAT(Doctor(node()), HasSubstr("FAULT  slurmctld does not send /mnt/etc/wireup.conf"));
  ASSERT_OK(Cure(node()));
  EXPECT_THAT(Doctor(node()), EndsWith("All is well.\n"));

  // All daemons have one SLURM_CONF. On the controller it leads to the real files.
  ASSERT_OK(login()
                .Shell(absl::StrCat("mkdir -p ", kSpoolDir, "; ln -s ", kConfigDir, " ", cache),
                       {.user = kRoot})
                .status());
  ASSERT_OK(cluster_->StartDaemon(login()));
  for (const Host* host : {&node(0), &node(1)}) {
    // Until it has slurm.conf, slurmd looks for munged in the usual place.
    ASSERT_OK(host->Shell(absl::StrCat("mkdir -p /run/munge; ln -s ", kMungeSocket,
                                       " /run/munge/munge.socket.2"),
                          {.user = kRoot})
                  .status());
    ASSERT_OK(
        cluster_->StartDaemon(*host, {"--conf-server", absl::StrCat("login:", kControllerPort)}));
  }
  ASSERT_OK(cluster_->WaitUntilIdle());
  EXPECT_THAT(cluster_->Log(node()), HasSubstr(absl::StrCat(" from ", cache, "/slurm.conf")));
  EXPECT_OK(Shell(kFence).status());
  EXPECT_EQ(Shell(kSizeOfShm).out, "8\n");
  if (!guard.empty()) {
    EXPECT_NE(Shell("srun --network=open echo ran").out, "ran\n");
  }

  ASSERT_OK(cluster_->WaitUntilIdle());
  ASSERT_OK(login()
                .Shell("sed -i 's/=8M/=9M/; s/Open=no/Open=yes/' $SLURM_CONF", {.user = kRoot})
                .status());
  ASSERT_NO_FATAL_FAILURE(Reconfigure());
  EXPECT_TRUE(WaitUntil([&] { return Shell(kSizeOfShm).out == "9\n"; }));
  if (!guard.empty()) {
    EXPECT_EQ(Shell("srun --network=open echo ran").out, "ran\n");
  }
}

INSTANTIATE_TEST_SUITE_P(Site, EachSwitchTest,
                         ::testing::Values(Switch{"job_firewall", "JobFirewallAllowOpen"},
                                           Switch{"cray_aries", "AriesAllowOpen"},
                                           Switch{"federation", ""}),
                         [](const auto& test) { return test.param.name; });

TEST_F(SiteTest, TheDoctorRefusesTheSlurmConfThatSlurmRefuses) {
  ASSERT_NO_FATAL_FAILURE(Start({.nodes = 1}));
  const auto damage = [&](const char* command) {
    return login().Shell(absl::StrCat(command, " $SLURM_CONF"), {.user = kRoot}).status();
  };
  for (const char* command : {R"(sed -i '1s/^/\xef\xbb\xbf/')", R"(sed -i -z 's/\n/\r/g')"}) {
    ASSERT_OK(damage(command));
    EXPECT_FALSE(Shell("sinfo").ok()) << command;
    EXPECT_THAT(Doctor(node()), HasSubstr("FAULT  Slurm ")) << command;
    EXPECT_OK(Cure(node()));
    EXPECT_OK(Shell("sinfo").status());
  }
  ASSERT_OK(damage(R"(sed -i 's/$/\r/')"));
  EXPECT_OK(Shell("sinfo").status());
  EXPECT_THAT(Doctor(node()), EndsWith("All is well.\n"));
}

TEST_P(EachSwitchTest, TheDoctorOpensAFirewallThatWouldFailSteps) {
  ASSERT_NO_FATAL_FAILURE(Start({.slurm_conf = {"SrunPortRange=60001-60100"}}, GetParam().name));
  // As firewalld does, it refuses by a last rule and not by its policy.
  const std::string rules = absl::StrCat(
      "table inet site { chain in { type filter hook input priority 10; policy accept;\n"
      "iif lo accept; ct state established,related accept; tcp dport ",
      kNodePort, " accept; reject; }; }\n");
  for (const Host* host : {&node(0), &node(1)}) {
    ASSERT_OK(host->Run({"nft", "-f", "-"}, {.user = kRoot, .input = rules}).status());
    EXPECT_THAT(Doctor(*host),
                HasSubstr("60001-60100, which the firewall chain inet site in refuses"));
    EXPECT_OK(Cure(*host));
    EXPECT_THAT(Doctor(*host), EndsWith("All is well.\n"));
  }
  EXPECT_OK(Shell(kFence).status());
}

TEST_F(SiteTest, TheDoctorMissesThePmixHostOnlyWhileStepsWould) {
  ASSERT_NO_FATAL_FAILURE(Start({.nodes = 1}));
  EXPECT_THAT(Doctor(node()), HasSubstr("ok     PMIx will be served with "));
  EXPECT_THAT(Shell("srun env").out, HasSubstr("PMIX_NAMESPACE="));
  ASSERT_OK(
      node().Shell(absl::StrCat("rm ", kPluginDir, "/wireup-pmix"), {.user = kRoot}).status());
  EXPECT_THAT(Doctor(node()), AllOf(HasSubstr("FAULT  PMIx: cannot run "), EndsWith("1 fault.\n")));
  ASSERT_OK(cluster_->WriteConfig("wireup.conf", "PmiServePmix=no\n"));
  EXPECT_THAT(Doctor(node()), EndsWith("All is well.\n"));
  EXPECT_THAT(Shell("srun env").out,
              AllOf(HasSubstr("WIREUP_VERSION="), Not(HasSubstr("PMIX_NAMESPACE="))));
}

}  // namespace
}  // namespace wireup::cluster
