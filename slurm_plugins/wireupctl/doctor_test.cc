#include "slurm_plugins/wireupctl/doctor.h"

#include <sys/stat.h>

#include <cstdlib>
#include <sstream>

#include "absl/strings/str_replace.h"
#include "common/file.h"
#include "slurm_plugins/wireupctl/site_checks.h"
#include "testing/status_matchers.h"
#include "testing/temp_directory.h"

namespace wireup::wireupctl {
namespace {

using ::testing::AllOf;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr char kPluginDir[] = "PluginDir=@/ours:@/slurm\n";
constexpr char kMpi[] = "MpiDefault=pmi2\n";
constexpr char kContainer[] = "JobContainerType=job_container/cncu\n";

std::string FakePlugin(const std::string& name) {
  return *ReadFile("slurm_plugins/wireupctl/fake_" + name + ".so", 1 << 24);
}

// A machine with Slurm 22.05.8 and Wireup installed. "@" stands for its root.
class DoctorTest : public ::testing::Test {
 protected:
  // Ordinary users must be able to reach the plugins, which Bazel's directory may not allow.
  static void SetUpTestSuite() { unsetenv("TEST_TMPDIR"); }

  DoctorTest() {
    for (const char* name : {"auth_munge", "mpi_pmi2", "switch_cray_aries", "job_container_cncu"}) {
      root_.Write(absl::StrCat("slurm/", name, ".so"), FakePlugin("stock"));
    }
    for (const char* name : {"mpi_pmi2", "switch_federation", "job_container_cncu"}) {
      root_.Write(absl::StrCat("ours/", name, ".so"), FakePlugin("ours"));
    }
    InstallPmixHost("echo OpenPMIx 4.2.2");
  }

  void InstallPmixHost(const std::string& script) {
    chmod(root_.Write("ours/wireup-pmix", "#!/bin/sh\n" + script).c_str(), 0755);
  }

  template <typename... Lines>
  std::string Examine(int expected_status, const Lines&... lines) {
    const std::string conf =
        absl::StrReplaceAll(absl::StrCat(lines...), {{"@/", root_.path() + "/"}});
    std::ostringstream out;
    const int status = RunDoctor(root_.Write("etc/slurm.conf", conf), out,
                                 {root_.Path("ours"), root_.Path("slurm")});
    EXPECT_EQ(status, expected_status) << out.str();
    return absl::StrReplaceAll(out.str(), {{root_.path(), "@"}});
  }

  TempDirectory root_;
};

TEST_F(DoctorTest, IsContentWhenOursLoads) {
  EXPECT_THAT(Examine(kAllWell, kPluginDir, kMpi),
              AllOf(HasSubstr("ok     Slurm 22.05.8\n"),
                    HasSubstr("ok     Slurm will load Wireup's: @/ours/mpi_pmi2.so\n"),
                    HasSubstr("not selected; that takes SwitchType=switch/federation\n"),
                    EndsWith("All is well.\n")));
}

TEST_F(DoctorTest, RunsThePmixHostUnlessPmixIsOff) {
  EXPECT_THAT(Examine(kAllWell, kPluginDir, kMpi), AllOf(HasSubstr("served with OpenPMIx 4.2.2\n"),
                                                         HasSubstr("ok     the kernel says who")));
  InstallPmixHost("echo no libpmix.so.2 >&2; exit 127");
  EXPECT_THAT(Examine(kFaultsFound, kPluginDir, kMpi),
              HasSubstr("--trial fails: no libpmix.so.2\n"));
  ASSERT_OK(RemoveFile(root_.Path("ours/wireup-pmix")));
  EXPECT_THAT(Examine(kFaultsFound, kPluginDir, kMpi),
              HasSubstr("wireup-pmix beside @/ours/mpi_pmi2.so"));
  root_.Write("etc/wireup.conf", "PmiServePmix=no\n");
  EXPECT_THAT(Examine(kAllWell, kPluginDir, kMpi), Not(HasSubstr("PMIx")));
}

TEST_F(DoctorTest, AsksForOurHookBesideEnrootsOwn) {
  setenv("ENROOT_SYSCONF_PATH", root_.Path("enroot").c_str(), 1);
  chmod(root_.Write("enroot/hooks.d/50-slurm-pmi.sh", "").c_str(), 0755);
  EXPECT_THAT(Examine(kFaultsFound, kPluginDir, kMpi),
              HasSubstr("60-wireup.sh to @/enroot/hooks.d\n"));
  chmod(root_.Write("enroot/hooks.d/60-wireup.sh", "").c_str(), 0755);
  Examine(kAllWell, kPluginDir, kMpi);
  unsetenv("ENROOT_SYSCONF_PATH");
}

TEST_F(DoctorTest, ReadsSlurmConfAsPeopleWriteIt) {
  root_.Write("etc/more.conf", "clustername=x mpidefault=\"mpi/pmi2\" # ours\r\n");
  EXPECT_THAT(Examine(kAllWell, "PluginDir=/old\r\n\r\nPLUGINDIR=@/ours/:@/slurm\r\n",
                      "NodeName=n[1-2] CPUs=2\r\nInclude more.conf\r\n"),
              HasSubstr("ok     Slurm will load Wireup's"));
}

TEST_F(DoctorTest, WhatIsNotSelectedIsNoFault) {
  root_.Write("etc/wireup.conf", "CncuMemorySize=lots\n");
  EXPECT_THAT(Examine(kAllWell, "MpiDefault=none\n"),
              AllOf(HasSubstr("for srun --mpi=pmi2, Slurm will fall back to @/slurm/mpi_pmi2.so"),
                    EndsWith("Slurm uses no plugin of Wireup's.\n")));
}

TEST_F(DoctorTest, GivesThePluginDirThatWorks) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "PluginDir lacks @/ours"},
      {"PluginDir=@/slurm:@/ours\n", "@/ours comes too late in PluginDir"},
      {"PluginDir=@/ours\n", "has no auth_munge.so"},
      {"PluginDir=@/typo:@/slurm\n", "PluginDir lists @/typo, which does not exist"},
  };
  for (const auto& [line, reason] : cases) {
    EXPECT_THAT(Examine(kFaultsFound, line, kMpi),
                HasSubstr(absl::StrCat(reason, "\n  fix    ", kPluginDir)));
  }
}

TEST_F(DoctorTest, SaysWhySlurmWouldPassOverOurFile) {
  const std::pair<std::string, const char*> cases[] = {
      {FakePlugin("ours_for_22_05_9"), " was built for Slurm 22.05.9, not 22.05.8"},
      {FakePlugin("ours").substr(0, 999), ": it is damaged"},
      {"", ": it is damaged"},
      {absl::StrReplaceAll(FakePlugin("ours"), {{"libm.so.6", "libm.so.X"}}),
       " does not load: libm.so.X"},
  };
  for (const auto& [bytes, reason] : cases) {
    root_.Write("ours/mpi_pmi2.so", bytes);
    EXPECT_THAT(Examine(kFaultsFound, kPluginDir, kMpi),
                HasSubstr(absl::StrCat(
                    "Slurm will fall back to @/slurm/mpi_pmi2.so: @/ours/mpi_pmi2.so", reason)));
  }
}

TEST_F(DoctorTest, UsersMustBeAbleToReadThePluginsAndTheSettings) {
  chmod(root_.Path("ours").c_str(), 0750);
  chmod(root_.Write("etc/wireup.conf", "").c_str(), 0600);
  EXPECT_THAT(Examine(kFaultsFound, kPluginDir, kMpi),
              AllOf(HasSubstr("fix    chmod o+rX @/ours\n"),
                    HasSubstr("fix    chmod o+r @/etc/wireup.conf\n"), EndsWith("2 faults.\n")));
}

TEST_F(DoctorTest, FindsAPluginThatIsNotInstalled) {
  EXPECT_THAT(Examine(kFaultsFound, kPluginDir, "SwitchType=switch/cray_aries\n"),
              HasSubstr("Wireup's is neither in PluginDir nor in @/ours"));
  EXPECT_THAT(Examine(kFaultsFound, "SwitchType=switch/federation\n"),
              HasSubstr("Slurm will find no such plugin: PluginDir lacks @/ours"));
}

TEST_F(DoctorTest, NamesTheBadLineOfOurSettings) {
  for (const char* line :
       {"PmiNonsense=1", "CncuMemorySize=lots", "PimTreeWidth=2", "Nonsense=1", "no pair"}) {
    root_.Write("etc/wireup.conf", absl::StrCat("# Settings\n", line));
    EXPECT_THAT(Examine(kFaultsFound, kPluginDir, kContainer, "PrologFlags=Contain\n"),
                AllOf(HasSubstr("@/etc/wireup.conf:2"), EndsWith("\n1 fault.\n")));
  }
}

TEST_F(DoctorTest, PassesOnADriversChecks) {
  root_.Write("etc/wireup.conf", "CncuDirectories=/tmp:/no/such/disk\n");
  EXPECT_THAT(Examine(kFaultsFound, kPluginDir, kContainer, "PrologFlags=Contain\n"),
              AllOf(HasSubstr("the linux backend will run"), HasSubstr("mkdir -p /no/such/disk")));
}

TEST_F(DoctorTest, KnowsWhatTheContainerNeedsOfSlurm) {
  EXPECT_THAT(Examine(kFaultsFound, kPluginDir, kContainer, "PrologFlags=Alloc\n"),
              HasSubstr("fix    PrologFlags=Alloc,Contain\n"));
  EXPECT_THAT(Examine(kFaultsFound, kPluginDir, "JobContainerType=tmpfs,cncu\n",
                      "PrologFlags=x11\nSlurmdUser=slurm\n"),
              AllOf(HasSubstr("fix    remove it from JobContainerType"),
                    HasSubstr("fix    SlurmdUser=root\n"), Not(HasSubstr("Contain\n"))));
}

TEST_F(DoctorTest, RefusesTheSlurmConfThatSlurmRefuses) {
  const std::pair<const char*, const char*> cases[] = {
      {"\xEF\xBB\xBF# Comment\n", "byte order mark at the start of @/etc/slurm.conf"},
      {"ClusterName=x\rSlurmUser=root\r", "fix    sed -i 's/\\r/\\n/g' @/etc/slurm.conf"},
      {"Include absent.conf\n", "Slurm refuses @/etc/slurm.conf:1: "},
      {"MpiDefault pmi2\n", "expected Key=Value"},
      {"NamespaceType=namespace/cncu\n", "only from 25.11"},
  };
  for (const auto& [line, reason] : cases) {
    EXPECT_THAT(Examine(kFaultsFound, line, kPluginDir, kMpi), HasSubstr(reason));
  }
}

TEST_F(DoctorTest, ItsFixCarriesTheSettingsToConfiglessNodes) {
  root_.Write("etc/wireup.conf", "# Ours\nPmiTreeWidth=4\n");
  const std::string out =
      Examine(kFaultsFound, kPluginDir, kMpi, "SlurmctldParameters=enable_configless\n");
  const size_t start = out.find("sed 's/^/#");
  ASSERT_NE(start, out.npos) << out;
  const std::string fix = out.substr(start, out.find('\n', start) - start);
  ASSERT_EQ(std::system(absl::StrReplaceAll(fix, {{"@/", root_.path() + "/"}}).c_str()), 0);
  EXPECT_THAT(Examine(kAllWell, *ReadFile(root_.Path("etc/slurm.conf"), 4096)),
              HasSubstr("1 setting from @/etc/slurm.conf"));
}

TEST_F(DoctorTest, KnowsTheContainersNamesFromSlurm25_11) {
  root_.Write("slurm/auth_munge.so", FakePlugin("stock_25_11"));
  root_.Write("ours/namespace_cncu.so", FakePlugin("ours_for_25_11"));
  for (const char* line : {"NamespaceType=namespace/cncu\n", "NamespaceType=cncu\n", kContainer}) {
    EXPECT_THAT(
        Examine(kAllWell, kPluginDir, line, "PrologFlags=Contain\n"),
        HasSubstr("namespace/cncu\n  ok     Slurm will load Wireup's: @/ours/namespace_cncu.so"));
  }
  EXPECT_THAT(Examine(kAllWell, kPluginDir, kContainer, "NamespaceType=namespace/linux\n"),
              HasSubstr("not selected; that takes NamespaceType=namespace/cncu"));
}

TEST_F(DoctorTest, KnowsWhatASwitchDriverNeedsOfSlurm) {
  const auto check = [&](absl::string_view conf) {
    std::ostringstream out;
    Findings findings(out);
    CheckSwitchNeeds(*SlurmConf::Load(root_.Write("slurm.conf", conf)), {},
                     {.ports = {{20000, 20063}}, .max_tasks = 1}, findings);
    return out.str();
  };
  EXPECT_EQ(check("SrunPortRange=20064-21000\nMpiParams=ports=12000-19999\n"), "");
  EXPECT_THAT(check("MpiParams=x,ports=20000-32767"), HasSubstr("MpiParams has ports 20000-32767"));
  EXPECT_THAT(check("SrunPortRange=10000-20000"), HasSubstr("overlap the driver's 20000-20063"));
  EXPECT_THAT(check("PreemptMode=suspend,gang\nPartitionName=a PreemptMode=off"),
              HasSubstr("a suspended job keeps"));
}

TEST_F(DoctorTest, FindsSlurmConfAsSlurmDoes) {
  setenv("SLURM_CONF", root_.Path("absent.conf").c_str(), /*overwrite=*/1);
  std::ostringstream out;
  EXPECT_EQ(RunDoctor("", out), kNoSlurmConf);
  EXPECT_THAT(out.str(), HasSubstr("absent.conf: No such file"));
}

}  // namespace
}  // namespace wireup::wireupctl
