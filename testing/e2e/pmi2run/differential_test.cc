// Runs the same command lines under pmi2run and under the real Hydra and mpirun, and compares each
// rank's node, CPUs, program, directory and variables, the output and the exit status.
//
// For a longer run, set SEEDED_LINES and SEED. HYDRA and MPIRUN name other releases of the peers,
// and ONLY is a pattern that chooses rows of the table.

#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <iostream>
#include <regex>
#include <set>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/file.h"
#include "testing/e2e/pmi2run/grammar.h"
#include "testing/e2e/pmi2run/site.h"

namespace wireup::e2e {
namespace {

using cluster::Result;

constexpr char kHydra = 'h';

struct Case {
  char peer;  // kHydra, or the version of Open MPI.
  std::string place;
  std::string line;
  std::string remark;  // As in lines.txt.
};

const Site& TheSite() {
  static const Site site;
  return site;
}

// Those that are neither empty nor comments.
std::vector<std::string> LinesOf(const std::string& name) {
  std::vector<std::string> lines = absl::StrSplit(
      ReadFile("testing/e2e/pmi2run/" + name, 1 << 20).value(), '\n', absl::SkipEmpty());
  std::erase_if(lines, [](const std::string& line) { return line[0] == '#'; });
  return lines;
}

std::string Setting(const char* name, const char* fallback) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : fallback;
}

std::string Hydra() { return Setting("HYDRA", "mpiexec.hydra"); }
std::string Mpirun() { return Setting("MPIRUN", "mpirun.openmpi"); }

char OpenMpiVersion() {
  const Result result = TheSite().Run("alone", Mpirun(), "mpirun", "$run --version");
  return absl::StrContains(result.out, ") 4.") ? '4' : '5';
}

Result RunUnder(const std::string& launcher, const Case& test) {
  return TheSite().Run(test.place, launcher, test.peer == kHydra ? "hydra" : "mpirun", test.line);
}

// mpirun binds ranks even if nobody asks for that. pmi2run does not, like Hydra.
Result RunUnderPeer(const Case& test) {
  static const std::regex asks_for_binding(
      "bind-?to|binding_policy|rankfile|-rf |cpu-|cpus-per|pe=|pe-list|bycore|persocket|"
      "(by|ppr:[0-9]+|ppr [0-9]+|policy)[ =:](hwthread|core|l.cache|numa|socket|package)",
      std::regex::icase);
  static const std::regex cpus("cpus=[0-9a-f]{4}");
  if (test.peer == kHydra) return RunUnder(Hydra(), test);
  Result result = RunUnder(Mpirun(), test);
  if (!std::regex_search(test.line, asks_for_binding)) {
    result.out = std::regex_replace(result.out, cpus, "cpus=ffff");
  }
  return result;
}

bool StartedRanks(const Result& result) { return absl::StrContains(result.out, " cpus="); }

// Some releases of Open MPI 5 hang on their way out, or leave a gap among the ranks.
bool IsSound(const Result& result) {
  int rank = 0;
  for (const absl::string_view line : absl::StrSplit(result.out, '\n')) {
    if (!absl::StartsWith(line, absl::StrCat(rank++, " on ")))
      return rank > 1 && line == "status 0";
  }
  return false;
}

// A peer that hangs on its way out gives no status to compare with.
bool Agree(const Result& theirs, const Result& ours) {
  const size_t status = theirs.out.rfind("status ");
  const bool has_hung = theirs.out.ends_with("status 124\n");
  return has_hung ? ours.out.starts_with(theirs.out.substr(0, status) + "status ") &&
                        !ours.out.ends_with("status 124\n")
                  : ours.out == theirs.out;
}

std::string Explain(const Case& test, const Result& theirs, const Result& ours) {
  return absl::StrCat("\n", std::string(1, test.peer), " ", test.place, " ", test.line,
                      "\nThe peer:\n", theirs.out, theirs.err.substr(0, 600), "pmi2run:\n",
                      ours.out, ours.err);
}

// Each place gets a thread.
void InEachPlace(const std::vector<Case>& cases, const std::function<void(const Case&)>& check) {
  std::map<std::string, std::vector<Case>> by_place;
  for (const Case& test : cases) by_place[test.place].push_back(test);
  std::vector<std::jthread> threads;
  threads.reserve(by_place.size());
  for (const auto& [place, own] : by_place) {
    threads.emplace_back([&] { std::ranges::for_each(own, check); });
  }
}

TEST(DifferentialTest, LinesFromTheManualsDoWhatTheyDoThere) {
  const std::regex format(R"(([h45]+) +([a-z]+) +(.*?)(?: +# ((?:differs|refused): .+))?)");
  const std::regex only(Setting("ONLY", ""));
  std::vector<Case> cases;
  for (const std::string& row : LinesOf("lines.txt")) {
    if (!std::regex_search(row, only)) continue;
    std::smatch fields;
    ASSERT_TRUE(std::regex_match(row, fields, format)) << row;
    for (const char peer : fields[1].str())
      cases.push_back({peer, fields[2], fields[3], fields[4]});
  }
  std::erase_if(cases, [version = OpenMpiVersion()](const Case& test) {
    return test.peer != kHydra && test.peer != version;
  });
  InEachPlace(cases, [](const Case& test) {
    const Result theirs = RunUnderPeer(test);
    const Result ours = RunUnder("pmi2run", test);
    bool holds = Agree(theirs, ours);
    if (absl::StartsWith(test.remark, "differs")) holds = !holds && StartedRanks(ours);
    if (absl::StartsWith(test.remark, "refused")) holds = ours.out == "status 2\n";
    EXPECT_TRUE(holds && StartedRanks(theirs)) << Explain(test, theirs, ours);
  });
  std::cout << cases.size() << " lines were compared\n";
}

// pmi2run follows Open MPI 5 where 4 differs, so a system with 4 tries Hydra's options instead.
TEST(DifferentialTest, SeededLinesDoWhatTheyDoThere) {
  const char peer = OpenMpiVersion() == '5' ? '5' : kHydra;
  const int wanted = std::stoi(Setting("SEEDED_LINES", peer == kHydra ? "350" : "150"));
  const Grammar grammar(LinesOf("grammar.txt"));
  std::mt19937 random(std::stoi(Setting("SEED", "1")));
  std::set<std::string> tried;
  std::atomic<int> compared = 0;
  // A line that the peer refuses or gets wrong does not count.
  while (compared < wanted) {
    ASSERT_LT(std::ssize(tried), 3 * wanted) << "the peer refuses most lines";
    std::vector<Case> cases;
    while (std::ssize(cases) < wanted - compared) {
      const std::string row = grammar.Expand(peer == kHydra ? "hydra" : "mpirun", random);
      const std::pair<std::string, std::string> halves =
          absl::StrSplit(row, absl::MaxSplits(' ', 1));
      if (tried.insert(row).second) cases.push_back({peer, halves.first, halves.second});
    }
    InEachPlace(cases, [&](const Case& test) {
      const Result theirs = RunUnderPeer(test);
      if (!IsSound(theirs)) return;
      ++compared;
      const Result ours = RunUnder("pmi2run", test);
      EXPECT_TRUE(ours.out == theirs.out) << Explain(test, theirs, ours);
    });
  }
  std::cout << compared << " of " << tried.size() << " lines were compared\n";
}

}  // namespace
}  // namespace wireup::e2e
