#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>

#include "common/multi_prog.h"
#include "pmi2/launch/allocation.h"
#include "pmi2/launch/job_settings.h"
#include "slurm_plugins/mpi/settings.h"

namespace wireup::pmi {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

absl::StatusOr<PmiSettings> Read(absl::string_view text) {
  return ReadPmiSettings(Settings::Parse(text).value());
}

JobPolicy WithVariables(JobPolicy policy, std::map<std::string, const char*> variables) {
  EXPECT_EQ(ReadPolicy([&](const char* name) { return variables[name]; }, policy),
            absl::OkStatus());
  return policy;
}

TEST(SettingsTest, EachKeyIsRead) {
  const PmiSettings settings =
      Read(
          "PmiTreeWidth=4\nPmiFenceWarning=0\nPmiFenceTimeout=9\nPmiSpawnTimeout=5\n"
          "PmiEndOnEarlyExit=no\nPmiOversubscribe=yes\nPmiGroupBarriers=yes\n"
          "PmiPortRange=2000-2010\nPmiLinkTimeout=7\nPmiStoreMiB=3\nPmiServePmix=no\n"
          "PmiTorch=yes\n")
          .value();
  EXPECT_THAT(settings, FieldsAre(FieldsAre(4, 0, 9, 5, false, true, true, false, false),
                                  FieldsAre(2000, 2010), 7, 3 << 20, false, true));
}

TEST(SettingsTest, TheDefaultsAreThoseOfTheManual) {
  EXPECT_THAT(Read("").value(),
              FieldsAre(FieldsAre(32, 60, 0, 60, true, false, false, false, false), FieldsAre(0, 0),
                        60, 1 << 30, true, false));
}

TEST(SettingsTest, ABadValueIsNamed) {
  for (const std::string line : {"PmiTreeWidth=1", "PmiPortRange=80", "PmiStoreMiB=4096"}) {
    EXPECT_THAT(std::string(Read(line).status().message()), HasSubstr(line));
  }
}

TEST(SettingsTest, AUsersVariablesComeFirstAndOursBeforeSlurms) {
  const JobPolicy site = {.tree_width = 8};
  EXPECT_EQ(WithVariables(site, {{"WIREUP_TREE_WIDTH", ""}}).tree_width, 8);
  EXPECT_EQ(WithVariables(site, {{"SLURM_PMI2_TREE_WIDTH", "junk"}}).tree_width, 8);
  EXPECT_EQ(WithVariables(site, {{"SLURM_PMIX_RING_WIDTH", "3"}}).tree_width, 3);
  EXPECT_EQ(WithVariables(site, {{"SLURM_PMI2_TREE_WIDTH", "4"}, {"WIREUP_TREE_WIDTH", "5\r"}})
                .tree_width,
            5);
}

TEST(SlurmTextTest, SlotsAreCpusOverCpusPerTask) {
  EXPECT_THAT(AllocationSlots("n[1-2],m", "8(x2),5", 2),
              ElementsAre(FieldsAre("n1", 4), FieldsAre("n2", 4), FieldsAre("m", 2)));
  for (const char* cpus : {"", "8", "8(x3)", "8(x99999999999)", "-1,8", "eight,8"}) {
    EXPECT_THAT(AllocationSlots("n[1-2]", cpus, 1), IsEmpty()) << cpus;
  }
}

TEST(SlurmTextTest, ProgramsAreNumberedInTheOrderOfTheirLines) {
  EXPECT_THAT(
      ProgramsOfTasks("# 0 comment\r\n\r\n 1,7 a \\\r\n 0\r\n3-5\tb\r\n0 c\r\n* d", 9).value(),
      ElementsAre(2, 0, 3, 1, 1, 1, 3, 0, 3));
}

}  // namespace
}  // namespace wireup::pmi
