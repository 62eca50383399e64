// The program as its users run it. `discover` and `doctor` meet a cluster in testing/e2e.

#include <sys/wait.h>

#include <cstdio>

#include "common/state_file.h"
#include "common/version.h"
#include "slurm_plugins/wireupctl/json.h"
#include "testing/federation_examples.h"
#include "testing/status_matchers.h"
#include "testing/temp_directory.h"

namespace wireup {
namespace {

using ::testing::HasSubstr;
using ::testing::MatchesRegex;
using ::testing::Pair;
using ::testing::StartsWith;

class WireupctlTest : public ::testing::Test {
 protected:
  // The exit status, and both outputs.
  std::pair<int, std::string> Run(const std::string& arguments) {
    const std::string command =
        absl::StrCat("SLURM_CONF='", directory_.Path("slurm.conf"),
                     "' slurm_plugins/wireupctl/wireupctl 2>&1 ", arguments);
    FILE* pipe = popen(command.c_str(), "r");
    std::string output;
    for (int byte = 0; (byte = std::fgetc(pipe)) != EOF;) output.push_back(static_cast<char>(byte));
    const int status = pclose(pipe);
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, output};
  }

  std::pair<int, std::string> Show(absl::string_view bytes, const std::string& options = "") {
    return Run(absl::StrCat("show '", directory_.Write("file", bytes), "' ", options));
  }

  TempDirectory directory_;
};

TEST_F(WireupctlTest, PrintsHelpAndVersion) {
  EXPECT_THAT(Run("--help"), Pair(0, StartsWith("Usage: wireupctl")));
  EXPECT_THAT(Run("show -h"), Pair(0, StartsWith("Usage: wireupctl")));
  EXPECT_THAT(Run("--version"), Pair(0, absl::StrCat("wireupctl ", kVersion, "\n")));
  EXPECT_THAT(Run("--version >/dev/full"), Pair(1, HasSubstr("cannot write")));
}

TEST_F(WireupctlTest, NamesWhatIsWrongWithACommandLine) {
  EXPECT_THAT(Run(""), Pair(2, HasSubstr("no command")));
  EXPECT_THAT(Run("shwo"), Pair(2, HasSubstr("unknown command shwo")));
  EXPECT_THAT(Run("show --yaml x"), Pair(2, HasSubstr("unknown option --yaml")));
  EXPECT_THAT(Run("show -x"), Pair(2, HasSubstr("unknown option -x")));
  EXPECT_THAT(Run("show"), Pair(2, HasSubstr("show takes one file")));
  EXPECT_THAT(Run("discover --node"), Pair(2, HasSubstr("--node needs a name")));
  EXPECT_THAT(Run("doctor --json"),
              Pair(2, HasSubstr("only jobs, refusals, show and status take --json")));
  EXPECT_THAT(Run("doctor"), Pair(2, HasSubstr("slurm.conf")));
}

TEST_F(WireupctlTest, ShowsTheFilesOfEveryDriver) {
  EXPECT_THAT(Show(federation::ExampleFedState()), Pair(0, HasSubstr("key_counter: 8")));
  EXPECT_THAT(Show(federation::ExampleJobInfo(), "--json"),
              Pair(0, MatchesRegex("\\{.*\"format\": ?\"federation-job-info\".*\"key\": ?7.*")));
  EXPECT_THAT(Show(EncodeState({"cncu.job"}, "")), Pair(0, HasSubstr("cncu-job")));
}

TEST_F(WireupctlTest, SaysWhyItCannotShowAFile) {
  EXPECT_THAT(Run("show missing"), Pair(1, HasSubstr("missing: No such file")));
  EXPECT_THAT(Run("show ."), Pair(1, HasSubstr("not a regular file")));
  EXPECT_THAT(Show(""), Pair(1, HasSubstr("file: the file is empty")));
  EXPECT_THAT(Show("AdapterName=sni0"), Pair(1, HasSubstr("not a state file")));
  EXPECT_THAT(Show(federation::ExampleFedState().substr(0, 60)), Pair(1, HasSubstr("node info")));
  EXPECT_THAT(Show(EncodeState({"cncu.job"}, "") + "x"), Pair(1, HasSubstr("damaged")));
  EXPECT_THAT(Show(EncodeState({"future"}, "")), Pair(1, HasSubstr("\"future\" state")));
}

TEST_F(WireupctlTest, DiscoverTakesTheNodesAddressFromSlurmConf) {
  directory_.Write("slurm.conf", "NodeName=n[1-2] NodeAddr=192.0.2.1,127.0.0.1 CPUs=2\n");
  EXPECT_THAT(Run("discover --node n2 lo"),
              Pair(0, MatchesRegex("NodeName=n2 AdapterName=sni0 Windows=[0-9]+ Interface=lo "
                                   "Address=127.0.0.1\n")));
  EXPECT_THAT(Run("discover --node n2 nowhere0"), Pair(1, HasSubstr("no interface nowhere0")));
  EXPECT_THAT(Run("discover --node n2 lo lo lo"), Pair(1, HasSubstr("at most 2 adapters")));
}

TEST(JsonTest, IsValidWhateverTheBytes) {
  const Report report = {.format = "sample",
                         .fields = {{"count", UINT64_MAX}, {"live", true}},
                         .tables = {{"steps", {"name", "key"}, {{"a\n\"é\xff", -1}}}, {"jobs"}}};
  EXPECT_EQ(wireupctl::ReportAsJson(report), R"({
  "format": "sample",
  "count": 18446744073709551615,
  "live": true,
  "steps": [
    {
      "name": "a\n\"é�",
      "key": -1
    }
  ],
  "jobs": []
}
)");
}

}  // namespace
}  // namespace wireup
