#include "pmi2/run/rank_output.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <filesystem>

#include "absl/strings/match.h"
#include "common/status.h"
#include "pmi2/run/output.h"

namespace wireup::pmi2run {
namespace {

constexpr size_t kMaxOpenFiles = 512;

std::string Date() {
  const time_t now = time(nullptr);
  char text[32];
  return {ctime_r(&now, text), 24};
}

}  // namespace

bool IsPattern(absl::string_view text) {
  for (size_t at = text.find('%'); at != text.npos; at = text.find('%', at + 2)) {
    if (at + 1 == text.size() || !absl::StrContains("rgpht%Rsdj", text[at + 1])) return false;
  }
  return true;
}

bool RankOutput::Write(int rank, int stream, absl::string_view text) {
  if (rank < 0 || rank >= std::ssize(layout_.node_of_rank)) return true;
  std::string labelled;
  if (!options_.label.empty()) text = labelled = Label(rank, stream, text);
  if (options_.merges_errors) stream = STDOUT_FILENO;
  const bool is_output = stream == STDOUT_FILENO;
  if (const std::string& file = is_output ? options_.output_file : options_.error_file;
      !file.empty()) {
    const absl::Status written = WriteFile(Expand(file, rank, stream), text);
    status_.Update(written);
    if (!written.ok() || !options_.copies_files) return written.ok();
  }
  if (WriteOutput(stream, text)) return true;
  if (errno != EPIPE) {
    status_.Update(ErrnoError("cannot write to standard ", is_output ? "output" : "error"));
  }
  return false;
}

std::string RankOutput::Expand(absl::string_view pattern, int rank, int stream) const {
  const int node = layout_.node_of_rank[rank];
  const auto value = [&](char code) -> std::string {
    switch (code) {
      case 'r':
        return absl::StrCat(rank);
      case 'R': {
        const size_t width = absl::StrCat(layout_.node_of_rank.size()).size();
        const std::string digits = absl::StrCat(rank);
        return std::string(width - digits.size(), '0') + digits;
      }
      case 'g':
        return "0";
      case 'p':
        return absl::StrCat(node);
      case 'h':
        return layout_.names[node];
      case 't':
        return absl::StrCat(time(nullptr) - start_);
      case 'd':
        return Date();
      case 's':
        return stream == STDOUT_FILENO ? "stdout" : "stderr";
      case 'j':
        return job_name_;
      default:
        return {code};
    }
  };
  std::string text;
  for (size_t i = 0; i < pattern.size(); ++i) {
    text += pattern[i] == '%' ? value(pattern[++i]) : std::string(1, pattern[i]);
  }
  return text;
}

std::string RankOutput::Label(int rank, int stream, absl::string_view text) {
  const std::string label = Expand(options_.label, rank, stream);
  bool in_line = unfinished_lines_.erase({rank, stream}) > 0;
  std::string labelled;
  while (!text.empty()) {
    const absl::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    absl::StrAppend(&labelled, in_line ? "" : absl::string_view(label), line);
    in_line = line.back() != '\n';
    text.remove_prefix(line.size());
  }
  if (in_line) unfinished_lines_.emplace(rank, stream);
  return labelled;
}

absl::Status RankOutput::WriteFile(const std::string& path, absl::string_view text) {
  if (open_files_.size() == kMaxOpenFiles && !open_files_.contains(path)) open_files_.clear();
  UniqueFd& file = open_files_[path];
  if (!file.valid()) {
    const bool is_new = started_files_.insert(path).second;
    std::error_code ignored;  // The next call names the cause.
    if (is_new) create_directories(std::filesystem::path(path).parent_path(), ignored);
    file.reset(open(path.c_str(),
                    O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | (is_new ? O_TRUNC : 0), 0666));
  }
  if (file.valid() && WriteOutput(file.get(), text)) return absl::OkStatus();
  return ErrnoError("cannot write to ", path);
}

}  // namespace wireup::pmi2run
