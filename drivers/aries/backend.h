// What differs between an Aries network and ordinary Ethernet.

#ifndef WIREUP_DRIVERS_ARIES_BACKEND_H_
#define WIREUP_DRIVERS_ARIES_BACKEND_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "drivers/aries/job_info.h"
#include "drivers/aries/options.h"
#include "drivers/switch_driver.h"

namespace wireup::aries {

inline constexpr absl::Duration kLeaseDuration = absl::Hours(7 * 24);

// Where slurmctld gets cookies. A source whose leases lapse must be thread-safe, because they are
// renewed on a thread of their own.
class CookieSource {
 public:
  virtual ~CookieSource() = default;

  // Whether all steps of a job share their cookies. The components of one step always do.
  virtual bool SharedByJob() const = 0;

  virtual bool LeasesLapse() const { return false; }

  // Cookies that need no lease, if that is what the step asks for.
  virtual std::optional<Cookies> Exemption(const StepRequest& /*request*/) const {
    return std::nullopt;
  }
  virtual bool IsExemption(const Cookies& /*cookies*/) const { return false; }

  virtual absl::StatusOr<Cookies> Lease(const StepRequest& request, uint64_t apid) = 0;

  // These were leased before a restart.
  virtual void Adopt(absl::Span<const uint32_t> /*ids*/) {}

  // Both fail as a whole if one id is unknown. `ids` is never empty.
  virtual absl::Status Extend(absl::Span<const uint32_t> /*ids*/) { return absl::OkStatus(); }
  virtual absl::Status Release(absl::Span<const uint32_t> ids) = 0;
};

// Holds no state. The methods are those of SwitchDriver, with settings and job info decoded.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual absl::StatusOr<std::unique_ptr<CookieSource>> StartController(const SwitchHost& host,
                                                                        const Options& options,
                                                                        bool recover) const = 0;

  // Removes what killed steps have left.
  virtual absl::Status StartNode(const Options& options) const = 0;

  // In slurmctld: refuses a step whose --network the site forbids, before anything is leased.
  virtual absl::Status CheckRequest(const Options& /*options*/,
                                    const StepRequest& /*request*/) const {
    return absl::OkStatus();
  }

  // In slurmctld: adds what concerns this step alone to the cookies that it shares with others.
  virtual absl::Status AddStepDetails(const StepRequest& /*request*/, Cookies& /*cookies*/) const {
    return absl::OkStatus();
  }

  virtual absl::StatusOr<std::unique_ptr<SwitchStep>> StartStep(
      const SwitchHost& host, const Options& options, const NodeStep& step,
      const std::optional<StepCookies>& info) const = 0;
};

// Defined by vendor/backend.cc, or by vendor/absent.cc in a build without the vendor's libraries.
bool VendorBuiltIn();
std::unique_ptr<Backend> NewVendorBackend();

}  // namespace wireup::aries

#endif  // WIREUP_DRIVERS_ARIES_BACKEND_H_
