// A test's view of the network behind the stand-in alpscomm libraries. All of its state is in one
// directory, so that slurmctld, the nodes and the test share it, and it outlasts them.

#ifndef WIREUP_TESTING_STANDINS_ALPSCOMM_ALPSCOMM_STANDIN_H_
#define WIREUP_TESTING_STANDINS_ALPSCOMM_ALPSCOMM_STANDIN_H_

#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace wireup {

class AlpscommStandin {
 public:
  // Name the state's directory, and that of the placement files, in a process that makes calls.
  static constexpr char kDirectoryVariable[] = "ALPSCOMM_STANDIN_DIRECTORY";
  static constexpr char kSpoolVariable[] = "ALPSCOMM_STANDIN_SPOOL";

  // Every process that makes calls must be able to write to `directory`.
  explicit AlpscommStandin(std::string directory) : directory_(std::move(directory)) {}

  // Until it is mended, `call`, such as "configure_nic", fails and changes nothing.
  void Break(absl::string_view call) const;
  void Mend(absl::string_view call) const;
  bool IsBroken(absl::string_view call) const;

  // Each call so far that starts with `prefix`, with its arguments: "release_cookies 1,2".
  std::vector<std::string> Calls(absl::string_view prefix = "") const;
  void Record(const std::string& call) const;

  // Ids are never reused.
  int Lease() const;
  bool IsLeased(int id) const;
  void EndLease(int id) const;
  std::vector<int> LeasedIds() const;

 private:
  std::string Path(absl::string_view kind, absl::string_view name) const;

  std::string directory_;
};

}  // namespace wireup

#endif  // WIREUP_TESTING_STANDINS_ALPSCOMM_ALPSCOMM_STANDIN_H_
