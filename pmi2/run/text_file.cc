#include "pmi2/run/text_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "common/status.h"
#include "common/unique_fd.h"

namespace wireup::pmi2run {

absl::StatusOr<std::string> ReadText(const std::string& path, size_t max_mib) {
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid()) return ErrnoError("cannot open ", path);
  std::string text;
  char bytes[65536];
  while (true) {
    const ssize_t size = read(file.get(), bytes, sizeof bytes);
    if (size < 0) return ErrnoError("cannot read ", path);
    if (size == 0) return text;
    if (text.size() + size > max_mib << 20) {
      return absl::OutOfRangeError(absl::StrCat(path, " is larger than ", max_mib, " MiB"));
    }
    text.append(bytes, size);
  }
}

absl::Status ForEachLine(absl::string_view text, absl::string_view source,
                         const std::function<absl::Status(absl::string_view line)>& on_line) {
  if (absl::StrContains(text, '\0')) {
    return absl::InvalidArgumentError(absl::StrCat(source, " is not plain text: save it as UTF-8"));
  }
  absl::ConsumePrefix(&text, "\xEF\xBB\xBF");
  for (int number = 1; !text.empty(); ++number) {
    const auto end = std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; });
    const absl::string_view whole = text.substr(0, end - text.begin());
    text.remove_prefix(whole.size());
    if (!absl::ConsumePrefix(&text, "\r\n") && !text.empty()) text.remove_prefix(1);
    if (whole.size() > kMaxLineMiB << 20) {
      return absl::OutOfRangeError(
          absl::StrCat(source, ":", number, ": the line is longer than ", kMaxLineMiB, " MiB"));
    }
    if (whole.empty()) continue;
    std::string line = absl::StrReplaceAll(whole.substr(0, whole.find('#')), {{"\xC2\xA0", " "}});
    absl::StripAsciiWhitespace(&line);
    if (!line.empty()) RETURN_IF_ERROR(WithContext(on_line(line), source, ":", number));
  }
  return absl::OkStatus();
}

std::string Quoted(absl::string_view text) {
  constexpr size_t kMaxBytes = 80;
  return absl::StrCat("\"", text.substr(0, kMaxBytes), text.size() > kMaxBytes ? "...\"" : "\"");
}

}  // namespace wireup::pmi2run
