// switch/job_firewall: a job's TCP and UDP ports answer only its user, on the node's own network.
//
// The service wireup-guard (drivers/guard) does the work. This driver keeps it running, lets no
// step start without it, and tells it of a step's --network.

#include <unistd.h>

#include <memory>
#include <string>

#include "common/pack.h"
#include "common/status.h"
#include "drivers/guard/claims.h"
#include "drivers/guard/client.h"
#include "drivers/guard/options.h"
#include "drivers/registry.h"
#include "drivers/switch_driver.h"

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
  Step(bool open, bool has_claim) : open_(open), has_claim_(has_claim) {}

  Environment TaskEnvironment() const override {
    return {{"WIREUP_NETWORK", open_ ? "open" : "isolated"}};
  }
  absl::Status Finish() override {
    // The service drops the claim of a slurmstepd that has ended, too.
    if (has_claim_) guard::WithdrawClaim(guard::ClaimNameOfStep(getpid())).IgnoreError();
    return absl::OkStatus();
  }

 private:
  bool open_;
  bool has_claim_;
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

  absl::Status StartNode(const SwitchHost& host, bool /*clean*/) const override {
    return guard::KeepServiceRunning(host.node_name, host.drain_node);
  }

  absl::Status CheckNode() const override { return guard::WaitUntilGuarding(); }

  absl::StatusOr<std::unique_ptr<SwitchStep>> StartStep(const SwitchHost& host,
                                                        const NodeStep& step,
                                                        absl::string_view job_info) const override {
    PackReader reader(job_info);
    const absl::string_view network = ReadJobInfo(reader);
    RETURN_IF_ERROR(reader.Finish());
    ASSIGN_OR_RETURN(const guard::Options options, guard::ReadOptions(host.settings));
    ASSIGN_OR_RETURN(const Openings openings, guard::ParseNetwork(network, options));
    const bool has_claim = openings != Openings();
    if (has_claim) {
      RETURN_IF_ERROR(guard::MakeClaim(guard::ClaimNameOfStep(getpid()),
                                       guard::ClaimOf(openings, step.job_id, step.uid, getpid())));
    }
    return std::make_unique<Step>(openings.all || !options.enforce, has_claim);
  }
};

const Registrar<SwitchDriver> kRegistrar({
    .name = "job_firewall",
    .create = []() -> std::unique_ptr<SwitchDriver> { return std::make_unique<Driver>(); },
    .is_turned_on = guard::IsTurnedOn,
});

}  // namespace
}  // namespace wireup::job_firewall
