#include "common/report.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "common/log.h"

namespace wireup {
namespace {

std::string Printable(const ReportValue& value) {
  return value.text().empty() ? "-" : EscapeControlCharacters(value.text());
}

void AppendTable(const Report::Table& table, std::string& text) {
  std::vector<std::vector<std::string>> lines(1);
  for (const std::string& column : table.columns) lines[0].push_back(absl::AsciiStrToUpper(column));
  for (const std::vector<ReportValue>& row : table.rows) {
    std::vector<std::string>& line = lines.emplace_back();
    for (const ReportValue& value : row) line.push_back(Printable(value));
  }
  // One long cell must not pad every other row to its length.
  constexpr size_t kMaxColumnWidth = 64;
  std::vector<size_t> widths;
  for (const std::vector<std::string>& line : lines) {
    widths.resize(std::max(widths.size(), line.size()));
    for (size_t i = 0; i < line.size(); ++i) {
      widths[i] = std::clamp(line[i].size(), widths[i], kMaxColumnWidth);
    }
  }
  for (const std::vector<std::string>& line : lines) {
    for (size_t i = 0; i < line.size(); ++i) {
      const int width = i + 1 == line.size() ? 0 : static_cast<int>(widths[i]);
      absl::StrAppendFormat(&text, "  %-*s", width, line[i]);
    }
    text += '\n';
  }
}

}  // namespace

std::string ReportAsText(const Report& report) {
  std::string text = absl::StrCat("format: ", report.format, "\n");
  for (const auto& [name, value] : report.fields) {
    absl::StrAppend(&text, name, ": ", Printable(value), "\n");
  }
  for (const Report::Table& table : report.tables) {
    absl::StrAppend(&text, "\n", table.name, table.rows.empty() ? ": none\n" : ":\n");
    if (!table.rows.empty()) AppendTable(table, text);
  }
  return text;
}

}  // namespace wireup
