#ifndef WIREUP_TESTING_E2E_ARIES_FIXTURE_H_
#define WIREUP_TESTING_E2E_ARIES_FIXTURE_H_

#include <memory>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "testing/cluster/cluster.h"
#include "testing/status_matchers.h"

namespace wireup::cluster {

// Three nodes with the plugin as it ships. Heterogeneous jobs need the backfill scheduler.
inline Options AriesCluster() {
  return {.nodes = 3,
          .plugins = {"slurm_plugins/switch_cray_aries.so"},
          .programs = {"testing/e2e/aries/probe"},
          .slurm_conf = {"SwitchType=switch/cray_aries", "DebugFlags=Switch",
                         "SchedulerType=sched/backfill",
                         "SchedulerParameters=bf_interval=1,batch_sched_delay=0,sched_interval=1"}};
}

inline std::string Trimmed(const Result& result) {
  return std::string(absl::StripAsciiWhitespace(result.out + result.err));
}

// A cluster for each test: one comes up in a fraction of a second.
class ClusterTest : public ::testing::Test {
 protected:
  absl::Status Create(Options options) {
    ASSIGN_OR_RETURN(cluster_, Cluster::Create(std::move(options)));
    return absl::OkStatus();
  }

  void TearDown() override {
    if (cluster_ != nullptr && HasFailure()) ADD_FAILURE() << cluster_->LogTails();
  }

  Host& login() { return cluster_->login(); }
  Host& node(int index) { return cluster_->node(index); }

  // Runs `srun OPTIONS bash -c SCRIPT`. The script has no single quote.
  Process Start(const std::string& options, const std::string& script, const RunOptions& how = {}) {
    return login().Start(
        {"bash", "-c", absl::StrCat("exec srun ", options, " bash -c '", script, "'")}, how);
  }
  Result Srun(const std::string& options, const std::string& script, User user = kUser) {
    return Start(options, script, {.user = user}).Wait();
  }

  // A step that runs `script` and then waits for its input to end.
  Process Hold(const std::string& options, const std::string& script = ":", User user = kUser) {
    Process step = Start(options, script + "; echo holding; exec cat",
                         {.user = user, .keep_input_open = true});
    EXPECT_TRUE(step.WaitForOutput("holding")) << step.err();
    return step;
  }

  static Result End(Process& step) {
    step.CloseInput();
    return step.Wait();
  }

  // The options that put a step into a new job, beside its other steps.
  std::string NewJob(const std::string& options) {
    const Result result = login().Shell("salloc --no-shell " + options +
                                        " 2>&1 | grep -oP 'Granted job allocation \\K[0-9]+'");
    return absl::StrCat("--overlap --jobid=", Trimmed(result), " ");
  }

  bool WaitForLog(const Host& host, absl::string_view text) {
    return WaitUntil([&] { return absl::StrContains(cluster_->Log(host), text); });
  }

  // Waits until slurmctld has written a step of this name to its state.
  bool WaitUntilSaved(const std::string& step_name) {
    return WaitUntil([&] {
      return absl::StrContains(login().ReadFile(absl::StrCat(kStateDir, "/job_state")), step_name);
    });
  }

  // Puts a plain file over the node's control for the page cache, which is the machine's own.
  static absl::Status DivertDropCaches(const Host& host) {
    return host
        .Shell("touch /tmp/drop_caches && mount --bind /tmp/drop_caches /proc/sys/vm/drop_caches",
               {.user = kRoot})
        .status();
  }

  std::unique_ptr<Cluster> cluster_;
};

}  // namespace wireup::cluster

#endif  // WIREUP_TESTING_E2E_ARIES_FIXTURE_H_
