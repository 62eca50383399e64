#include "drivers/federation/driver.h"

#include "common/log.h"
#include "common/status.h"
#include "drivers/federation/controller.h"
#include "drivers/federation/node.h"
#include "drivers/guard/client.h"

namespace wireup::federation {
namespace {

class StepWithoutWindows final : public SwitchStep {
 public:
  Environment TaskEnvironment() const override { return {}; }
  absl::Status Finish() override { return absl::OkStatus(); }
};

// Several slurmds may share a machine, so each has a folder of its own.
absl::StatusOr<Options> NodeOptions(const SwitchHost& host) {
  ASSIGN_OR_RETURN(Options options, ReadOptions(host.settings, VendorBuiltIn()));
  absl::StrAppend(&options.directory, "/", host.node_name);
  return options;
}

class FederationDriver final : public SwitchDriver {
 public:
  explicit FederationDriver(Clock& clock) : clock_(clock) {}

  void SkipJobInfo(PackReader& reader) const override { SkipStep(reader, DescriptionBytes()); }

  std::string EmptyJobInfo() const override {
    return PackStep({}, DescriptionBytes()).value_or("");
  }

  absl::StatusOr<std::unique_ptr<SwitchController>> StartController(const SwitchHost& host,
                                                                    bool recover) const override {
    ASSIGN_OR_RETURN(auto controller, Controller::Start(host, recover, DescriptionBytes(), clock_));
    controller->WatchOrphans();
    return controller;
  }

  absl::Status StartNode(const SwitchHost& host, bool clean) const override {
    ASSIGN_OR_RETURN(const Options options, NodeOptions(host));
    absl::Status status = SweepNode(options, clock_);
    if (options.backend == kLinuxBackend)
      status.Update(guard::KeepServiceRunning(host.node_name, host.drain_node));
    if (!status.ok()) LogError(status.message());
    ASSIGN_OR_RETURN(const std::unique_ptr<Backend> backend, NewBackend(options));
    ASSIGN_OR_RETURN(const std::vector<Adapter> adapters, ReadNodeAdapters(host));
    LogInfo("the ", options.backend, " backend serves this node's ", adapters.size(), " adapters");
    for (uint32_t position = 0; clean && position < adapters.size(); ++position) {
      const absl::Status cleaned = backend->CleanAdapter(adapters[position].name, position);
      if (!cleaned.ok()) LogWarning(cleaned.message());
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<SwitchStep>> StartStep(const SwitchHost& host,
                                                        const NodeStep& launch,
                                                        absl::string_view job_info) const override {
    PackReader reader(job_info);
    ASSIGN_OR_RETURN(Step step, UnpackStep(reader, DescriptionBytes()));
    ASSIGN_OR_RETURN(const Options options, NodeOptions(host));
    if (const absl::Status swept = SweepNode(options, clock_); !swept.ok())
      LogWarning(swept.message());
    if (step.info.tables.empty()) return std::make_unique<StepWithoutWindows>();
    // slurmctld leaves out the addresses that it would have had to wait for.
    for (proto::StepNode& node : *step.details.mutable_nodes()) {
      if (options.backend == kLinuxBackend && node.slurm_address().empty() &&
          NeedsSlurmAddress(node)) {
        ASSIGN_OR_RETURN(*node.mutable_slurm_address(), host.node_address(node.name()));
      }
    }
    return LoadStep(host, options, launch, step, clock_);
  }

 private:
  Clock& clock_;
};

}  // namespace

std::unique_ptr<SwitchDriver> NewFederationDriver(Clock& clock) {
  return std::make_unique<FederationDriver>(clock);
}

}  // namespace wireup::federation
