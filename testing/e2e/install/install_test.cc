// The tree that ./dev install makes, as an ordinary user of a cluster finds it.

#include <cstdlib>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/version.h"
#include "testing/cluster/cluster.h"
#include "testing/status_matchers.h"

namespace wireup::cluster {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ContainsRegex;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::MatchesRegex;
using ::testing::Not;
using ::testing::SizeIs;

constexpr char kCore[] = "lib/slurm-wireup/wireup_core.so";
constexpr char kPrefix[] = "/mnt/wireup";

auto RanksServedByWireup(int ranks) {
  return AllOf(SizeIs(ranks), Each(HasSubstr(absl::StrCat(" wireup=", kVersion, " "))));
}

class InstallTest : public ::testing::Test {
 protected:
  static void SetUpTestSuite() {
    ASSERT_OK_AND_ASSIGN(
        cluster_,
        Cluster::Create({
            .programs = {"testing/programs/exchange_pmi1", "testing/programs/exchange_pmi2"},
            .libraries = {"testing/programs/old_libstdcxx.so"},
            .slurm_conf = {"SwitchType=switch/job_firewall"},
            .start_slurm = false,
        }));
    // The second time is an upgrade in place.
    for (int time = 0; time < 2; ++time) {
      const RunOptions options = {
          .user = kRoot,
          .environment = {"PATH=/usr/bin:/bin", "DESTDIR=" + cluster_->login().Path("")}};
      ASSERT_OK(Process({"tools/package/install", kPrefix}, options).Wait().status());
    }
    Lines(
        "sed -i \"s|^PluginDir=[^:]*|PluginDir=$PWD/lib/slurm-wireup/pmix:$PWD/lib/slurm-wireup|\" "
        "$SLURM_CONF",
        kRoot);
    guard_.emplace(cluster_->login().Start({"/mnt/wireup/bin/wireup-guard"}, {.user = kRoot}));
    ASSERT_TRUE(guard_->WaitForOutput("answers on UDP port")) << guard_->err();
    ASSERT_OK(cluster_->StartSlurm());
  }

  static void TearDownTestSuite() {
    guard_.reset();
    cluster_.reset();
  }

  // The sorted output of `script`, which runs in the prefix and must succeed.
  static std::vector<std::string> Lines(const std::string& script, User user = kUser) {
    const Result result =
        cluster_->login().Shell("set -eo pipefail; " + script,
                                {.user = user, .directory = kPrefix, .timeout = absl::Minutes(3)});
    EXPECT_OK(result.status()) << script;
    return result.SortedLines();
  }

  // Without the names of symbol versions, which are absolute symbols.
  static std::vector<std::string> Exports(const std::string& library) {
    return Lines("nm --dynamic --defined-only --demangle " + library +
                 " | sed -n 's/^[^ ]* [^A] //p'");
  }

  static inline std::unique_ptr<Cluster> cluster_;
  static inline std::optional<Process> guard_;  // The login host's.
};

TEST_F(InstallTest, NothingLeadsBackToTheCheckout) {
  EXPECT_THAT(Lines("find . -type l -lname '*/*' -o -xtype l"), IsEmpty());
  EXPECT_THAT(Lines("readelf --dynamic bin/* $(find lib -name '*.so') | grep 'PATH)'"),
              Each(MatchesRegex(R"(.*\(RPATH\) .*: \[/usr/lib/[a-z0-9_]+-linux-gnu\])")));
  EXPECT_THAT(Lines("ldd bin/* $(find lib -name '*.so') | grep '=>'"),
              Each(MatchesRegex(".* => (/usr)?/lib.*")));
}

TEST_F(InstallTest, OnlyRootCanChangeIt) {
  EXPECT_THAT(Lines("find . ! -type l '(' ! -user root -o -perm /022 -o ! -perm -004 ')'"),
              IsEmpty());
}

TEST_F(InstallTest, PluginsExportOnlyEntryPointsAndBindLazily) {
  const std::vector<std::string> plugins = Lines("ls lib/slurm-wireup/{[!w],pmix/}*.so");
  EXPECT_THAT(plugins, SizeIs(10));
  for (const std::string& plugin : plugins) {
    SCOPED_TRACE(plugin);
    EXPECT_THAT(Exports(plugin),
                AllOf(Contains("plugin_version"),
                      Each(MatchesRegex(
                          "plugin_(name|type|version|id)|wireup_core|init|fini|slurm_spank_[a-z_]+|"
                          "(mpi|switch|container|namespace)_p_[a-z0-9_]+"))));
    EXPECT_THAT(Lines("readelf --dynamic " + plugin + " | grep -e NEEDED -e NOW"),
                ElementsAre(HasSubstr("[libc.so.6]")));
  }
  EXPECT_THAT(Exports(kCore), AllOf(SizeIs(3), Each(MatchesRegex("wireup_[a-z]+_hooks_[0-9_]+"))));
  EXPECT_THAT(Lines(absl::StrCat("readelf --dynamic ", kCore)), Not(Contains(HasSubstr("NOW"))));
}

TEST_F(InstallTest, TheCoreIsLoadedOnceAndHoldsNothingOfWireupctls) {
  EXPECT_THAT(
      Lines("LD_DEBUG=files srun --mpi=pmix true 2>&1 >/dev/null | grep 'calling init.*core.so'"),
      SizeIs(1));
  EXPECT_THAT(Lines(absl::StrCat("nm --demangle ", kCore, " | grep -o 'wireup::.*'")),
              AllOf(Contains(HasSubstr("::EntryPoint")),
                    Not(Contains(ContainsRegex("DescribeState|ListJobs|DiagnoseLinux")))));
}

// A function that the embedded copy lacks would come from the shared one, with all that it loads.
TEST_F(InstallTest, PluginsEmbedAbseilWhollyOrNotAtAll) {
  const auto imports = Lines(absl::StrCat("ldd ", kCore, "; nm -D -u ", kCore));
  if (PLUGINS_EMBED_ABSEIL) {
    EXPECT_THAT(imports, Not(Contains(HasSubstr("absl"))));
  } else {
    EXPECT_THAT(imports, Contains(HasSubstr("libabsl")));
  }
}

// As after `module load gcc/9`, or in a conda environment.
TEST_F(InstallTest, IgnoresAnOlderLibstdcxxInTheUsersLibraryPath) {
  Lines("mkdir ~/old; cp /mnt/lib/old_libstdcxx.so ~/old/libstdc++.so.6");
  const std::string with_old = "export LD_LIBRARY_PATH=~/old; ";
  Lines(with_old + "! exchange_pmi2 2>~/error; grep GLIBCXX ~/error");

  // srun reports each switch plugin that it cannot load.
  EXPECT_THAT(Lines(with_old + "srun -Q --mpi=pmi2 printenv WIREUP_VERSION 2>&1"),
              ElementsAre(kVersion));
  EXPECT_THAT(Lines(with_old + "bin/pmi2run -n 1 printenv LD_LIBRARY_PATH"),
              ElementsAre(HasSubstr("/old")));
  EXPECT_THAT(Lines(with_old + "bin/wireupctl --version"), ElementsAre(HasSubstr(kVersion)));
}

// As when a SPANK plugin in C++, or the Python that runs PySlurm, has loaded it first.
TEST_F(InstallTest, PluginsIgnoreAnOlderLibstdcxxThatIsLoaded) {
  if (!PLUGINS_EMBED_LIBSTDCXX) {
    constexpr char kCause[] = "these plugins were built to use the shared libstdc++";
    ASSERT_NE(absl::NullSafeStringView(std::getenv("CI")), "true") << kCause;
    GTEST_SKIP() << kCause;
  }
  EXPECT_THAT(Lines("LD_PRELOAD=/mnt/lib/old_libstdcxx.so "
                    "srun -Q --mpi=pmi2 printenv WIREUP_VERSION 2>&1"),
              ElementsAre(kVersion));
  EXPECT_THAT(Lines("ldd lib/slurm-wireup/*.so; nm -D -u lib/slurm-wireup/*.so"),
              Not(Contains(ContainsRegex("protobuf|libstdc| _Z|ZLIB_"))));
}

// With LD_BIND_NOW, srun refuses a plugin that needs a symbol of a daemon's.
TEST_F(InstallTest, ThePluginsOfSrunNeedOnlySlurmsLibrary) {
  const std::string unresolved = "ldd -r lib/slurm-wireup/*.so 2>&1";
  const auto lacks_a_symbol = Contains(ContainsRegex("undefined symbol.*slurm-wireup"));
  EXPECT_THAT(Lines(unresolved), lacks_a_symbol);
  EXPECT_THAT(Lines("LD_PRELOAD=$(ldd $(which srun) | grep -o '/.*libslurmfull.so') " + unresolved),
              Not(lacks_a_symbol));
}

TEST_F(InstallTest, LibrariesExportOnlyTheirInterfaces) {
  for (const auto& [library, pattern] : {std::pair{"libwireup-pmi2.so", "wireup::pmi::.*"},
                                         {"slurm-wireup/client/libpmi.so", "PMI_.*"},
                                         {"slurm-wireup/client/libpmi2.so", "PMI[2X]_.*"},
                                         {"slurm-wireup/pam/pam_wireup.so", "pam_sm_.*"}}) {
    EXPECT_THAT(Exports(absl::StrCat("lib/", library)),
                AllOf(Not(IsEmpty()), Each(MatchesRegex(pattern))))
        << library;
  }
}

TEST_F(InstallTest, ServesJobsWithAndWithoutSlurm) {
  EXPECT_THAT(Lines("srun --mpi=pmi2 -N2 -n4 exchange_pmi2"), RanksServedByWireup(4));
  EXPECT_THAT(Lines("srun --mpi=pmix -N2 -n4 exchange_pmi2"), RanksServedByWireup(4));
  EXPECT_THAT(Lines("LD_LIBRARY_PATH=$PWD/lib/slurm-wireup/client bin/pmi2run -n 3 exchange_pmi1"),
              RanksServedByWireup(3));
}

TEST_F(InstallTest, BashCompletesOptionsAndCommands) {
  const std::string complete = R"(complete_line() {
      source share/bash-completion/completions/$1; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
      _$1 bin/$1; echo "${COMPREPLY[*]}"; }; complete_line )";
  EXPECT_THAT(Lines(complete + "pmi2run --ti"), testing::ElementsAre("--timing"));
  EXPECT_THAT(Lines(complete + "wireupctl st"), testing::ElementsAre("status"));
  EXPECT_THAT(Lines(complete + "wireupctl re"), ElementsAre("refusals"));
  EXPECT_THAT(Lines(complete + "wireupctl status --r"), ElementsAre("--ranks"));
}

// Nothing on the nodes' PATH has that name.
TEST_F(InstallTest, SlurmdStartsTheGuardThatTheUnitNames) {
  EXPECT_THAT(Lines("grep ^ExecStart lib/systemd/system/wireup-guard.service"),
              ElementsAre("ExecStart=/mnt/wireup/bin/wireup-guard"));
  EXPECT_THAT(Lines("srun -N2 printenv WIREUP_NETWORK"), ElementsAre("isolated", "isolated"));
  EXPECT_THAT(cluster_->node(1).Processes("/mnt/wireup/bin/wireup-guard --syslog"), SizeIs(1));
}

TEST_F(InstallTest, TheHookForEnrootPassesOnATasksVariables) {
  EXPECT_THAT(Lines("ENROOT_ENVIRON=~/environ srun --mpi=pmi2 share/wireup/60-wireup.sh; "
                    "cat ~/environ"),
              Contains("PMIX_RANK=0"));
}

TEST_F(InstallTest, EachProgramHasAManualPage) {
  EXPECT_THAT(Lines("for each in $(ls bin); do basename share/man/man?/$each.?; done"),
              ElementsAre("pmi2run.1", "wireup-guard.8", "wireupctl.8"));
}

TEST_F(InstallTest, TheDoctorAcceptsTheExampleConfigurationWithItsDefaultsSpelledOut) {
  Lines(
      "sed -E 's/^#([A-Za-z]+=.)/\\1/' share/doc/wireup/examples/wireup.conf >/mnt/etc/wireup.conf",
      kRoot);
  EXPECT_THAT(Lines("grep -v '^#' /mnt/etc/wireup.conf"), Contains("PmiTreeWidth=32"));
  EXPECT_THAT(Lines("bin/wireupctl doctor", kRoot), Contains(HasSubstr("mpi/pmi2")));
  EXPECT_THAT(Lines("srun --mpi=pmi2 -N2 exchange_pmi2"), RanksServedByWireup(2));
}

TEST_F(InstallTest, AnOutsideProgramBuildsWithPkgConfigAloneAndServesRanks) {
  EXPECT_THAT(Lines("export PKG_CONFIG_PATH=$PWD/lib/pkgconfig; "
                    "g++ -std=c++20 -o /tmp/embed share/doc/wireup/examples/embed.cc "
                    "$(pkg-config --cflags --libs wireup-pmi2); /tmp/embed 3 exchange_pmi2"),
              RanksServedByWireup(3));
}

}  // namespace
}  // namespace wireup::cluster
