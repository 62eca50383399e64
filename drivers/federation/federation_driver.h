#ifndef WIREUP_DRIVERS_FEDERATION_FEDERATION_DRIVER_H_
#define WIREUP_DRIVERS_FEDERATION_FEDERATION_DRIVER_H_

#include <memory>
#include <string>
#include <vector>

#include "common/clock.h"
#include "drivers/federation/backend.h"
#include "drivers/federation/options.h"
#include "drivers/federation/vendor/library.h"
#include "drivers/registry.h"
#include "drivers/switch_driver.h"

namespace wireup::federation {

// switch/federation. The controller gives each task a window on each adapter, and every node loads
// the table of them all before the tasks start.
class FederationDriver final : public SwitchDriver {
 public:
  // `clock` must outlive the driver and all that it makes.
  explicit FederationDriver(VendorLibrary vendor, Clock& clock = Clock::Real())
      : vendor_(vendor), clock_(clock) {}

  void SkipJobInfo(PackReader& reader) const override;
  std::string EmptyJobInfo() const override;
  absl::StatusOr<std::unique_ptr<SwitchController>> StartController(const SwitchHost& host,
                                                                    bool recover) const override;
  absl::Status StartNode(const SwitchHost& host, bool clean) const override;
  absl::StatusOr<std::unique_ptr<SwitchStep>> StartStep(const SwitchHost& host,
                                                        const NodeStep& launch,
                                                        absl::string_view job_info) const override;

  // As Registration::diagnose.
  absl::StatusOr<Diagnosis> Diagnose(const Settings& settings,
                                     const std::string& configuration_directory) const;

  // This machine's adapters. `names` are interfaces for the linux backend, and adapters for the
  // vendor's. `slurm_address` is a number or a host name.
  absl::StatusOr<std::vector<Adapter>> Discover(const Settings& settings,
                                                const std::string& slurm_address,
                                                const std::vector<std::string>& names) const;

 private:
  absl::StatusOr<Options> NodeOptions(const SwitchHost& host) const;
  absl::StatusOr<std::unique_ptr<Backend>> NewBackend(const Options& options,
                                                      std::vector<uint16_t> slurm_ports = {}) const;
  absl::Status Sweep(const Options& options) const;

  VendorLibrary vendor_;
  Clock& clock_;
};

}  // namespace wireup::federation

#endif  // WIREUP_DRIVERS_FEDERATION_FEDERATION_DRIVER_H_
