#include "drivers/job_firewall/driver.h"

#include <unistd.h>

#include <atomic>
#include <optional>
#include <string>

#include "common/hostlist.h"
#include "common/pack.h"
#include "common/status.h"
#include "drivers/job_firewall/cgroup.h"
#include "drivers/job_firewall/join.h"
#include "drivers/job_firewall/node.h"
#include "drivers/job_firewall/options.h"

namespace wireup::job_firewall {
namespace {

// A step's job info is this, whose last byte is a version, and then the step's --network.
constexpr absl::string_view kMagic = "WJF1";

std::string WriteJobInfo(absl::string_view network) {
  PackWriter writer;
  writer.Raw(kMagic);
  writer.Mem(network);
  return writer.bytes();
}

absl::string_view ReadJobInfo(PackReader& reader) {
  if (reader.Raw(kMagic.size()) != kMagic) reader.Fail("not the job firewall's");
  return reader.Mem();
}

std::string OwnCgroup() { return CgroupOf(getpid()).value_or(""); }

class Controller final : public SwitchController {
 public:
  absl::StatusOr<std::string> Allocate(const StepRequest& request) override {
    return WriteJobInfo(request.network);
  }
  absl::Status Recover(absl::string_view /*job_info*/) override { return absl::OkStatus(); }
  absl::Status Release(absl::string_view /*job_info*/) override { return absl::OkStatus(); }
};

class Step final : public SwitchStep {
 public:
  explicit Step(bool open) : open_(open) {}

  Environment TaskEnvironment() const override {
    return {{"WIREUP_NETWORK", open_ ? "open" : "isolated"}};
  }
  absl::Status Finish() override { return absl::OkStatus(); }

 private:
  bool open_;
};

class Driver final : public SwitchDriver {
 public:
  void SkipJobInfo(PackReader& reader) const override { ReadJobInfo(reader); }
  std::string EmptyJobInfo() const override { return WriteJobInfo(""); }

  bool AllocatesInController() const override { return false; }
  std::string JobInfoFor(absl::string_view network) const override { return WriteJobInfo(network); }
  absl::StatusOr<std::unique_ptr<SwitchController>> StartController(
      const SwitchHost& /*host*/, bool /*recover*/) const override {
    return std::make_unique<Controller>();
  }

  // A clean start forgets nothing: a job stays guarded for as long as it has a process.
  absl::Status StartNode(const SwitchHost& host, bool /*clean*/) const override {
    static std::atomic_flag started;
    return started.test_and_set() ? absl::OkStatus() : StartNodeThreads(host);
  }

  std::optional<NumberRange> LauncherPorts() const override {
    if (DescribeLauncher().empty()) return std::nullopt;
    return kDefaultSrunPorts;
  }

  std::string DescribeLauncher() const override { return JobOfCgroup(OwnCgroup()); }

  bool ServesWholeJobs() const override { return true; }
  absl::Status EnterJob(uint32_t job_id) const override { return StayJoined(job_id); }

  absl::StatusOr<std::unique_ptr<SwitchStep>> StartStep(const SwitchHost& /*host*/,
                                                        const NodeStep& step,
                                                        absl::string_view job_info) const override {
    if (!step.allocated) return std::make_unique<Step>(/*open=*/true);
    proto::JoinRequest request;
    request.set_job_id(step.job_id);
    request.set_step_nodes(RangedHostlist(step.layout.nodes));
    request.set_launcher_address(step.launcher_address);
    const std::string& launcher_job = step.launcher_description;
    request.set_launcher_in_other_job(!launcher_job.empty() &&
                                      launcher_job != JobOfSlurmstepd(OwnCgroup(), step.job_id) &&
                                      launcher_job != absl::StrCat(step.leader_job_id));
    // The job info has passed through srun, so slurmd checks this against what the site allows.
    PackReader reader(job_info);
    request.set_network(std::string(ReadJobInfo(reader)));
    RETURN_IF_ERROR(reader.Finish());
    ASSIGN_OR_RETURN(const proto::JoinReply reply, Join(request));
    return std::make_unique<Step>(reply.open());
  }
};

}  // namespace

std::unique_ptr<SwitchDriver> NewDriver() { return std::make_unique<Driver>(); }

}  // namespace wireup::job_firewall
