#include "common/report.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "common/log.h"

namespace wireup {
namespace {

// The size of the well-formed UTF-8 sequence of several bytes at the start of `text`, or 0.
size_t MultibyteSize(absl::string_view text) {
  const auto byte = [&](size_t i) { return i < text.size() ? static_cast<uint8_t>(text[i]) : 0; };
  const int lead = byte(0);
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const size_t size = 2 + (lead >= 0xe0 ? 1 : 0) + (lead >= 0xf0 ? 1 : 0);
  for (size_t i = 1; i < size; ++i) {
    if ((byte(i) & 0xc0) != 0x80) return 0;
  }
  const bool overlong = (lead == 0xe0 && byte(1) < 0xa0) || (lead == 0xf0 && byte(1) < 0x90);
  const bool no_character = (lead == 0xed && byte(1) >= 0xa0) || (lead == 0xf4 && byte(1) >= 0x90);
  return overlong || no_character ? 0 : size;
}

// A byte that is not UTF-8 is written as the character of its number.
std::string JsonString(absl::string_view text) {
  std::string json = "\"";
  while (!text.empty()) {
    const auto byte = static_cast<uint8_t>(text.front());
    const size_t multibyte_size = MultibyteSize(text);
    const absl::string_view character = text.substr(0, std::max<size_t>(multibyte_size, 1));
    if (multibyte_size == 0 && !absl::ascii_isprint(byte)) {
      absl::StrAppendFormat(&json, "\\u%04x", byte);
    } else {
      absl::StrAppend(&json, byte == '"' || byte == '\\' ? "\\" : "", character);
    }
    text.remove_prefix(character.size());
  }
  return json + "\"";
}

std::string JsonMember(absl::string_view name, const ReportValue& value) {
  return absl::StrCat(JsonString(name), ": ",
                      value.is_text() ? JsonString(value.text()) : value.text());
}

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

std::string ReportAsJson(const Report& report) {
  std::string json = absl::StrCat("{\n  ", JsonMember("format", report.format));
  for (const auto& [name, value] : report.fields) {
    absl::StrAppend(&json, ",\n  ", JsonMember(name, value));
  }
  for (const Report::Table& table : report.tables) {
    absl::StrAppend(&json, ",\n  ", JsonString(table.name), ": [");
    absl::string_view separator = "\n";
    for (const std::vector<ReportValue>& row : table.rows) {
      absl::StrAppend(&json, std::exchange(separator, ",\n"), "    {");
      for (size_t i = 0; i < std::min(row.size(), table.columns.size()); ++i) {
        absl::StrAppend(&json, i == 0 ? "" : ", ", JsonMember(table.columns[i], row[i]));
      }
      json += '}';
    }
    json += table.rows.empty() ? "]" : "\n  ]";
  }
  return json + "\n}\n";
}

}  // namespace wireup
