#ifndef WIREUP_TESTING_STANDINS_NTBL_HARDWARE_H_
#define WIREUP_TESTING_STANDINS_NTBL_HARDWARE_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace wireup::ntbl_standin {

// The library finds its hardware in the folder that this variable names, or else in the default.
inline constexpr char kDirectoryVariable[] = "NTBL_STANDIN_DIRECTORY";
inline constexpr char kDefaultDirectory[] = "/run/ntbl";

// The library's status codes, for tests that do not include its header.
inline constexpr int kEio = 8;
inline constexpr int kUnloaded = 9;
inline constexpr int kLoaded = 10;
inline constexpr int kDisabled = 11;
inline constexpr int kActive = 12;
inline constexpr int kBusy = 13;
inline constexpr int kNoRdma = 14;

struct Window {
  int state = kUnloaded;
  int key = 0;
  bool bulk = false;
};

struct Adapter {
  int lid = 0;
  int network_id = 0;
  // How many more windows ntbl_status_adapter lists than there are. May be negative.
  int surplus_states = 0;
  std::map<int, Window> windows;
};

// One node's adapters, kept in files so that its daemons and a test see the same. The library's
// calls take turns; a test must not change an adapter while a step starts or ends.
class Hardware {
 public:
  explicit Hardware(std::string directory) : directory_(std::move(directory)) {}

  const std::string& directory() const { return directory_; }

  std::optional<Adapter> Get(const std::string& name) const;
  void Set(const std::string& name, const Adapter& adapter) const;

  // Makes an adapter with `count` unloaded windows, from `first_window` on.
  void Add(const std::string& name, int lid, int network_id, int first_window, int count) const;
  void SetWindow(const std::string& name, int id, Window window) const;
  // The keys of the adapter's windows that are not unloaded, by window.
  std::map<int, int> Keys(const std::string& name) const;

  // The next `times` calls of this function, such as "load_table", on `adapter` give `code` and
  // change nothing. The function "version" has the adapter "".
  void Fail(const std::string& function, const std::string& adapter, int code,
            int times = 1'000'000) const;
  // Uses up one such fault, and gives its code, or 0.
  int TakeFault(const std::string& function, const std::string& adapter) const;

  // One line for each call, such as "unload_window sni0 key=7 window=16".
  void Record(const std::string& call) const;
  // Those that start with `prefix`.
  std::vector<std::string> Calls(const std::string& prefix = "") const;

 private:
  std::string directory_;
};

}  // namespace wireup::ntbl_standin

#endif  // WIREUP_TESTING_STANDINS_NTBL_HARDWARE_H_
