// The controller's files, in a folder of StateSaveLocation: "books", and "step.KEY" for each step
// that holds windows.
//
// Slurm saves its own steps some seconds after they start. A step's file is on disk before the
// step is launched, so even a controller that was killed in between knows what is in use.

#ifndef WIREUP_DRIVERS_FEDERATION_JOURNAL_H_
#define WIREUP_DRIVERS_FEDERATION_JOURNAL_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/state_file.h"
#include "drivers/federation/books.h"

namespace wireup::federation {

inline constexpr StateFormat kBooksFormat = {"federation.books"};
inline constexpr StateFormat kStepFormat = {"federation.step"};

// Reading never changes a file. Thread-compatible.
class Journal {
 public:
  Journal(const std::string& state_directory, size_t description_bytes);

  // nullopt if it was never written.
  absl::StatusOr<std::optional<proto::BooksRecord>> ReadBooks() const;
  absl::Status WriteBooks(const proto::BooksRecord& record) const;

  // The bytes of the old driver's fed_state, checked; empty if there is none.
  absl::StatusOr<std::string> ReadOldState() const;

  const std::string& directory() const { return directory_; }

  // The newest first.
  absl::StatusOr<std::vector<Holding>> ReadSteps() const;
  absl::Status WriteStep(const Holding& holding) const;
  // The same for a step that is packed already, and has all of its windows.
  absl::Status WriteStep(uint16_t key, absl::string_view packed_step) const;
  absl::Status RemoveStep(uint16_t key) const;
  absl::Status RemoveSteps() const;

 private:
  std::string StepPath(uint16_t key) const;
  absl::Status WriteRecord(uint16_t key, proto::StepRecord& record) const;
  absl::StatusOr<std::vector<std::string>> StepPaths() const;

  std::string old_state_path_;
  std::string directory_;
  size_t description_bytes_;
};

absl::StatusOr<Holding> HoldingFromRecord(const proto::StepRecord& record);

// A whole fed_state file.
absl::StatusOr<FedState> ParseFedState(absl::string_view bytes);

}  // namespace wireup::federation

#endif  // WIREUP_DRIVERS_FEDERATION_JOURNAL_H_
