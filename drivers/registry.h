// The drivers linked into a program, by interface and name. A driver registers itself from a
// library with alwayslink = True:
//
//   const Registrar<SwitchDriver> kRegistrar({.name = "example", .create = ...});
//
// A shipped driver has a second registration for wireupctl, so that the daemons hold none of that.
// Registering only records the entry, because Slurm loads plugins that it never uses. Entries are
// added before main or during dlopen; after that the registry is read-only and thread-safe.

#ifndef WIREUP_DRIVERS_REGISTRY_H_
#define WIREUP_DRIVERS_REGISTRY_H_

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "common/ranges.h"
#include "common/report.h"
#include "common/settings.h"

namespace wireup {

// How a driver would fare on this machine, for `wireupctl doctor`.
struct Diagnosis {
  struct Check {
    std::string subject;  // Such as "network namespaces".
    absl::Status result;
    bool slurmd_mends_it = false;  // So on a node, a failure is no fault.
  };

  std::string backend;  // The one that would run.
  std::vector<Check> checks;
  std::vector<NumberRange> ports;  // The ports that it takes on a node.
  uint16_t udp_port = 0;           // One on which the other hosts must reach this one, or 0.
  uint32_t max_tasks = 0;          // How many tasks a node can hold at a time; 0 for any number.
};

// A check's result, followed by what the administrator should do about it. OK stays OK.
absl::Status WithFix(const absl::Status& result, absl::string_view fix);

template <typename Interface>
struct Registration {
  // What follows the slash in Slurm's plugin type, such as "cray_aries".
  absl::string_view name;

  // Must be cheap, start nothing and need no configuration.
  std::unique_ptr<Interface> (*create)() = nullptr;

  // Fails if the driver's settings, or its own files in the directory of slurm.conf, are bad.
  // Leaves the machine as it is.
  absl::StatusOr<Diagnosis> (*diagnose)(const Settings& settings,
                                        const std::string& configuration_directory) = nullptr;

  // How its keys in wireup.conf start, such as "Aries".
  absl::string_view settings_prefix;

  // For a switch driver that can work beside another: whether wireup.conf asks for that. It then
  // gets only StartNode, as slurmd starts.
  bool (*is_turned_on)(const Settings& settings) = nullptr;

  // For `wireupctl show`: what a file holds. NotFound if it is not one of this driver's.
  absl::StatusOr<Report> (*describe)(absl::string_view file_bytes) = nullptr;

  // For `wireupctl discover`: the lines that declare this machine, which Slurm knows as `node` at
  // `address`, in the driver's own configuration file. `adapters` are the command's arguments.
  absl::StatusOr<std::string> (*discover)(const Settings& settings, const std::string& node,
                                          const std::string& address,
                                          const std::vector<std::string>& adapters) = nullptr;

  // For `wireupctl jobs`: the jobs that it serves on this node. NotFound if it is not in use here.
  absl::StatusOr<Report> (*list_jobs)() = nullptr;
};

namespace registry_internal {
// The index of the only `name` in `names`.
absl::StatusOr<size_t> FindOnly(const std::vector<absl::string_view>& names,
                                absl::string_view name);
}  // namespace registry_internal

template <typename Interface>
class Registry {
 public:
  // The one that Registrar fills. Never destroyed.
  static Registry& Global() {
    static auto* const registry = new Registry;
    return *registry;
  }

  void Add(const Registration<Interface>& registration) {
    names_.push_back(registration.name);
    registrations_.push_back(registration);
  }

  // NotFound lists the known names. AlreadyExists if two drivers took this one.
  absl::StatusOr<Registration<Interface>> Find(absl::string_view name) const {
    const absl::StatusOr<size_t> index = registry_internal::FindOnly(names_, name);
    if (!index.ok()) return index.status();
    return registrations_[*index];
  }

  // In the order of registration.
  const std::vector<absl::string_view>& names() const { return names_; }
  const std::vector<Registration<Interface>>& registrations() const { return registrations_; }

 private:
  std::vector<absl::string_view> names_;
  std::vector<Registration<Interface>> registrations_;
};

template <typename Interface>
class Registrar {
 public:
  explicit Registrar(const Registration<Interface>& registration) noexcept {
    Registry<Interface>::Global().Add(registration);
  }
};

}  // namespace wireup

#endif  // WIREUP_DRIVERS_REGISTRY_H_
