#ifndef WIREUP_PMI2_RUN_RANK_OUTPUT_H_
#define WIREUP_PMI2_RUN_RANK_OUTPUT_H_

#include <ctime>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "common/unique_fd.h"
#include "pmi2/core/layout.h"
#include "pmi2/run/command_line.h"

namespace wireup::pmi2run {

// A pattern has Hydra's %r, %g, %p, %h, %t and %%. For Open MPI's formats it also has %R, the rank
// with leading zeros, %s, the stream's name, %d, the date, and %j, the job's name.
bool IsPattern(absl::string_view text);

// Labels the ranks' output, and writes it to our own streams or to files. Thread-compatible.
class RankOutput {
 public:
  // `options` and `layout` must outlive it.
  RankOutput(const OutputOptions& options, const pmi::Layout& layout, std::string job_name)
      : options_(options), layout_(layout), job_name_(std::move(job_name)) {}

  // `stream` is STDOUT_FILENO or STDERR_FILENO. False if that stream should be closed.
  bool Write(int rank, int stream, absl::string_view text);

  // An error if output was lost, unless its reader had gone.
  const absl::Status& status() const { return status_; }

 private:
  std::string Expand(absl::string_view pattern, int rank, int stream) const;
  std::string Label(int rank, int stream, absl::string_view text);
  absl::Status WriteFile(const std::string& path, absl::string_view text);

  const OutputOptions& options_;
  const pmi::Layout& layout_;
  const std::string job_name_;
  const time_t start_ = time(nullptr);
  std::set<std::pair<int, int>> unfinished_lines_;  // By rank and stream.
  std::set<std::string> started_files_;
  std::map<std::string, UniqueFd> open_files_;
  absl::Status status_;
};

}  // namespace wireup::pmi2run

#endif  // WIREUP_PMI2_RUN_RANK_OUTPUT_H_
