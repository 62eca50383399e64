// Runs the recipes of docs/recipes.md as they are written, with the real programs. PyTorch is
// too large to fetch for every run, so //testing/e2e/torch has its commands.

#include <unistd.h>

#include <cstdlib>
#include <iostream>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/file.h"
#include "common/version.h"
#include "testing/cluster/cluster.h"
#include "testing/e2e/differential/sites.h"
#include "testing/status_matchers.h"

namespace wireup::cluster {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::Each;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::SizeIs;

constexpr char kPrograms[] = "/var/cache/wireup/recipes/bin";
constexpr absl::Duration kPatience = absl::Minutes(4);

// The part of `text` between `start` and the next `end`.
std::string Between(const std::string& text, const std::string& start, const std::string& end) {
  const std::pair<std::string, std::string> rest = absl::StrSplit(text, absl::MaxSplits(start, 1));
  return rest.second.substr(0, rest.second.find(end));
}

std::string Recipe(const std::string& heading) {
  const std::string page = ReadFile("docs/recipes.md", 1 << 20).value_or("");
  std::string recipe = Between(Between(page, "## " + heading + "\n", "\n## "), "```sh\n", "```");
  EXPECT_NE(recipe, "") << "no recipe under " << heading;
  return recipe;
}

class RecipesTest : public ::testing::Test {
 protected:
  void SetUp() override {
    if (access(kPrograms, R_OK) != 0) {
      constexpr char kCause[] = " is missing: install micromamba, and run ./dev test";
      ASSERT_NE(absl::NullSafeStringView(std::getenv("CI")), "true") << kPrograms << kCause;
      GTEST_SKIP() << kPrograms << kCause;
    }
    const Options options = {
        .programs = {"slurm_plugins/wireupctl/wireupctl", "testing/programs/exchange_pmi2",
                     "testing/programs/mpi_hello", "testing/programs/openmpi_hello"}};
    ASSERT_OK_AND_ASSIGN(cluster_, Cluster::Create(OurSite(options)));
    ASSERT_OK(CheckOursServe(*cluster_));
  }

  void TearDown() override {
    if (HasFailure() && cluster_ != nullptr) {
      std::cerr << Run("tail -n 30 *.out").out << cluster_->LogTails();
    }
  }

  Result Run(const std::string& script, User user = kUser) {
    return cluster_->login().Shell(absl::StrCat("set -e; PATH=", kPrograms, ":$PATH\n", script),
                                   {.user = user, .timeout = kPatience});
  }

  // Without the last newline. The script must succeed.
  std::string Output(const std::string& script) {
    const Result result = Run(script);
    EXPECT_OK(result.status()) << script;
    return std::string(absl::StripTrailingAsciiWhitespace(result.out));
  }

  bool WaitForOutput(const std::string& script, const std::string& text) {
    return WaitUntil([&] { return absl::StrContains(Run(script).out, text); }, kPatience);
  }

  std::unique_ptr<Cluster> cluster_;
};

TEST_F(RecipesTest, ANotebookAnswersItsUserAndNoOther) {
  const std::string job = Between(Output(Recipe("A notebook")), "job ", "\n");
  ASSERT_TRUE(WaitForOutput("cat slurm-*.out", "Use Control-C"));
  const std::string get =
      absl::StrCat("exec 3<>/dev/tcp/", Output("squeue --noheader --format=%N"), "/8888\n",
                   R"(printf 'GET /api/status?token=%s HTTP/1.0\r\nHost: localhost\r\n\r\n' )",
                   Between(Output("cat slurm-*.out"), "token=", "\n"), " >&3; cat <&3");
  EXPECT_THAT(Output(get), HasSubstr(R"("kernels": 0)"));
  EXPECT_THAT(Run(get, kOtherUser).err, HasSubstr("Connection refused"));
  EXPECT_THAT(Output("wireupctl refusals " + job), ContainsRegex("tcp +8888 .* user2 "));
}

TEST_F(RecipesTest, DaskSpansTwoJobsAndTheLoginHost) {
  EXPECT_THAT(Output(Recipe("Dask")), EndsWith("['nid00001', 'nid00002']"));
}

// The image takes its libraries from the machine's folders.
TEST_F(RecipesTest, ApptainerRunsBothFamiliesOfMpi) {
  Output("mkdir -p image/{usr,etc,tmp,var/{tmp,cache/wireup}}; ln -s usr/{bin,lib,lib64} image");
  for (const auto& [program, libraries] :
       {std::pair{"openmpi_hello", ""}, {"mpi_hello", "/var/cache/wireup/mpich5/lib"}}) {
    const Result result = Run(absl::StrCat(
        "export APPTAINER_BIND=/usr,/etc,/var/cache/wireup APPTAINERENV_LD_LIBRARY_PATH=",
        libraries, "; cp /mnt/bin/", program, " program\n", Recipe("Apptainer")));
    EXPECT_OK(result.status());
    EXPECT_THAT(result.SortedLines(),
                AllOf(SizeIs(4), Each(AllOf(HasSubstr(" size=4 "),
                                            HasSubstr(absl::StrCat(" wireup=", kVersion))))))
        << result;
  }
}

TEST_F(RecipesTest, StatusNamesTheRankOfAStuckJob) {
  const std::string job = Output(R"(sbatch --parsable -N2 -n2 --wrap \
      "srun sh -c '[ \$SLURM_PROCID = 0 ] || exec sleep 9999; exec exchange_pmi2'")");
  const std::string recipe = absl::StrCat("job=", job, "\n", Recipe("A stuck job"));
  ASSERT_TRUE(WaitForOutput(recipe, "The others wait for rank 1 on nid00002."));
  const std::vector<ProcessInfo> sleepers = cluster_->node(1).Processes("sleep 9999");
  ASSERT_THAT(sleepers, SizeIs(1));
  EXPECT_THAT(Output(recipe), ContainsRegex(absl::StrCat("nid00002 +", sleepers[0].pid, " ")));
}

}  // namespace
}  // namespace wireup::cluster
