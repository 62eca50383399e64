#include "drivers/federation/journal.h"

#include <algorithm>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "common/file.h"
#include "common/status.h"

namespace wireup::federation {

Journal::Journal(const std::string& state_directory, size_t description_bytes)
    : old_state_path_(state_directory + "/fed_state"),
      directory_(state_directory + "/federation"),
      description_bytes_(description_bytes) {}

absl::StatusOr<std::optional<proto::BooksRecord>> Journal::ReadBooks() const {
  proto::BooksRecord record;
  const absl::Status status = LoadState(directory_ + "/books", kBooksFormat, record);
  if (absl::IsNotFound(status)) return std::nullopt;
  RETURN_IF_ERROR(status);
  return record;
}

absl::Status Journal::WriteBooks(const proto::BooksRecord& record) const {
  RETURN_IF_ERROR(MakeDirectories(directory_, 0700));
  return SaveState(directory_ + "/books", kBooksFormat, record);
}

absl::StatusOr<std::string> Journal::ReadOldState() const {
  absl::StatusOr<std::string> bytes = ReadFile(old_state_path_, kMaxStateFileBytes);
  if (absl::IsNotFound(bytes.status())) return "";
  if (bytes.ok()) RETURN_IF_ERROR(WithContext(ParseFedState(*bytes).status(), old_state_path_));
  return bytes;
}

std::string Journal::StepPath(uint16_t key) const {
  return absl::StrCat(directory_, "/step.", key);
}

absl::StatusOr<std::vector<std::string>> Journal::StepPaths() const {
  const absl::StatusOr<std::vector<std::string>> names = ListDirectory(directory_);
  std::vector<std::string> paths;
  if (absl::IsNotFound(names.status())) return paths;
  RETURN_IF_ERROR(names.status());
  for (absl::string_view name : *names) {
    uint32_t key = 0;
    if (absl::ConsumePrefix(&name, "step.") && absl::SimpleAtoi(name, &key) && key <= kMaxKey) {
      paths.push_back(StepPath(key));
    }
  }
  return paths;
}

absl::StatusOr<std::vector<Holding>> Journal::ReadSteps() const {
  ASSIGN_OR_RETURN(const std::vector<std::string> paths, StepPaths());
  std::vector<Holding> holdings;
  for (const std::string& path : paths) {
    proto::StepRecord record;
    RETURN_IF_ERROR(LoadState(path, kStepFormat, record));
    absl::StatusOr<Holding> holding = HoldingFromRecord(record);
    RETURN_IF_ERROR(WithContext(holding.status(), path));
    if (path != StepPath(holding->step->info.key)) {
      return absl::DataLossError(absl::StrCat(path, ": holds another key than its name says"));
    }
    holdings.push_back(*std::move(holding));
  }
  std::sort(holdings.begin(), holdings.end(), [](const Holding& left, const Holding& right) {
    return left.step->details.serial() > right.step->details.serial();
  });
  return holdings;
}

absl::Status Journal::WriteStep(const Holding& holding) const {
  proto::StepRecord record;
  ASSIGN_OR_RETURN(*record.mutable_step(), PackStep(*holding.step, description_bytes_));
  for (const uint32_t node : holding.released_nodes) record.add_released_nodes(node);
  return WriteRecord(holding.step->info.key, record);
}

absl::Status Journal::WriteStep(uint16_t key, absl::string_view packed_step) const {
  proto::StepRecord record;
  record.set_step(packed_step.data(), packed_step.size());
  return WriteRecord(key, record);
}

absl::Status Journal::WriteRecord(uint16_t key, proto::StepRecord& record) const {
  record.set_description_bytes(description_bytes_);
  RETURN_IF_ERROR(MakeDirectories(directory_, 0700));
  return SaveState(StepPath(key), kStepFormat, record);
}

absl::Status Journal::RemoveStep(uint16_t key) const { return RemoveFile(StepPath(key)); }

absl::Status Journal::RemoveSteps() const {
  ASSIGN_OR_RETURN(const std::vector<std::string> paths, StepPaths());
  for (const std::string& path : paths) RETURN_IF_ERROR(RemoveFile(path));
  return absl::OkStatus();
}

absl::StatusOr<Holding> HoldingFromRecord(const proto::StepRecord& record) {
  PackReader reader(record.step());
  ASSIGN_OR_RETURN(Step step, UnpackStep(reader, record.description_bytes()));
  if (step.info.tables.empty()) return absl::DataLossError("the step has no tables");
  for (const uint32_t node : record.released_nodes()) {
    if (node >= static_cast<uint32_t>(step.details.nodes_size())) {
      return absl::DataLossError("the step has given back a node that it does not have");
    }
  }
  return Holding{std::make_shared<const Step>(std::move(step)),
                 {record.released_nodes().begin(), record.released_nodes().end()}};
}

absl::StatusOr<FedState> ParseFedState(absl::string_view bytes) {
  PackReader reader(bytes);
  ASSIGN_OR_RETURN(FedState state, UnpackFedState(reader));
  RETURN_IF_ERROR(reader.Finish());
  return state;
}

}  // namespace wireup::federation
