#include "drivers/aries/driver.h"

#include "absl/strings/str_join.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/status.h"
#include "drivers/aries/backend.h"
#include "drivers/aries/controller.h"
#include "drivers/aries/job_info.h"
#include "drivers/aries/linux/backend.h"
#include "drivers/backend_choice.h"

namespace wireup::aries {
namespace {

std::unique_ptr<Backend> NewBackend(const Options& options) {
  return options.backend == kVendorBackend ? NewVendorBackend() : NewLinuxBackend();
}

// With DebugFlags=Switch, says what was done and how long it took. Never names a cookie's value.
class Trace {
 public:
  explicit Trace(bool enabled) : enabled_(enabled), start_(Clock::Real().Monotonic()) {}

  void Done(absl::string_view action, const StepCookies& info) const {
    if (!enabled_) return;
    LogInfo("step ", JobOf(info.apid), ".", StepOf(info.apid), " (apid ", info.apid, ") ", action,
            " with cookie ids ", absl::StrJoin(info.cookies.ids, ","), " in ",
            absl::FormatDuration(Clock::Real().Monotonic() - start_));
  }

 private:
  bool enabled_;
  absl::Duration start_;
};

class AriesController final : public SwitchController {
 public:
  AriesController(Options options, std::unique_ptr<CookieSource> source, bool trace)
      : options_(std::move(options)), leases_(std::move(source)), trace_(trace) {}

  absl::StatusOr<std::string> Allocate(const StepRequest& request) override {
    const Trace trace(trace_);
    RETURN_IF_ERROR(backend_->CheckRequest(options_, request));
    ASSIGN_OR_RETURN(StepCookies info, leases_.Acquire(request));
    if (const absl::Status added = backend_->AddStepDetails(request, info.cookies); !added.ok()) {
      leases_.Release(info).IgnoreError();
      return added;
    }
    trace.Done("allocated", info);
    return EncodeJobInfo(info);
  }

  absl::Status Recover(absl::string_view job_info) override {
    const Trace trace(trace_);
    ASSIGN_OR_RETURN(const std::optional<StepCookies> info, DecodeJobInfo(job_info));
    if (!info) return absl::OkStatus();
    leases_.Track(*info);
    trace.Done("recovered", *info);
    return absl::OkStatus();
  }

  absl::Status Release(absl::string_view job_info) override {
    const Trace trace(trace_);
    ASSIGN_OR_RETURN(const std::optional<StepCookies> info, DecodeJobInfo(job_info));
    if (!info) return absl::OkStatus();
    RETURN_IF_ERROR(leases_.Release(*info));
    trace.Done("ended", *info);
    return absl::OkStatus();
  }

  absl::Status Reconfigure(const SwitchHost& host) override {
    trace_ = host.trace;
    ASSIGN_OR_RETURN(const Options fresh,
                     ReadOptions(host.settings, host.launch_parameters, VendorBuiltIn()));
    options_.allow_open = fresh.allow_open;
    if (fresh.backend != options_.backend || fresh.network_ids != options_.network_ids ||
        fresh.cookie_owner != options_.cookie_owner) {
      LogWarning("restart slurmctld to change AriesBackend, AriesNetworkIds or AriesCookieOwner");
    }
    return absl::OkStatus();
  }

 private:
  Options options_;
  const std::unique_ptr<Backend> backend_ = NewBackend(options_);
  Leases leases_;
  bool trace_;
};

class AriesDriver final : public SwitchDriver {
 public:
  explicit AriesDriver(SystemPaths paths) : paths_(std::move(paths)) {}

  void SkipJobInfo(PackReader& reader) const override { ReadJobInfo(reader); }

  std::string EmptyJobInfo() const override { return EncodeJobInfo(std::nullopt); }

  absl::StatusOr<std::unique_ptr<SwitchController>> StartController(const SwitchHost& host,
                                                                    bool recover) const override {
    ASSIGN_OR_RETURN(const Options options, Configure(host));
    LogInfo("using the ", options.backend, " backend");
    ASSIGN_OR_RETURN(auto source, NewBackend(options)->StartController(host, options, recover));
    return std::make_unique<AriesController>(options, std::move(source), host.trace);
  }

  absl::Status StartNode(const SwitchHost& host, bool /*clean*/) const override {
    ASSIGN_OR_RETURN(const Options options, Configure(host));
    LogInfo("using the ", options.backend, " backend");
    return NewBackend(options)->StartNode(options);
  }

  absl::Status CheckLauncher() const override { return CheckLauncherIsReachable(); }

  absl::StatusOr<std::unique_ptr<SwitchStep>> StartStep(const SwitchHost& host,
                                                        const NodeStep& step,
                                                        absl::string_view job_info) const override {
    const Trace trace(host.trace);
    ASSIGN_OR_RETURN(const Options options, Configure(host));
    ASSIGN_OR_RETURN(const std::optional<StepCookies> info, DecodeJobInfo(job_info));
    ASSIGN_OR_RETURN(auto started, NewBackend(options)->StartStep(host, options, step, info));
    if (info) trace.Done("started", *info);
    return started;
  }

 private:
  absl::StatusOr<Options> Configure(const SwitchHost& host) const {
    auto options = ReadOptions(host.settings, host.launch_parameters, VendorBuiltIn());
    if (options.ok()) options->paths = paths_;
    return options;
  }

  SystemPaths paths_;
};

}  // namespace

std::unique_ptr<SwitchDriver> NewAriesDriver(SystemPaths paths) {
  return std::make_unique<AriesDriver>(std::move(paths));
}

}  // namespace wireup::aries
