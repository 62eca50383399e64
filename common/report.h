// What a file holds, in a form that prints for people and as JSON. Thread-compatible.

#ifndef WIREUP_COMMON_REPORT_H_
#define WIREUP_COMMON_REPORT_H_

#include <concepts>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

namespace wireup {

// Text, an integer or a boolean. Text may hold any bytes.
class ReportValue {
 public:
  // NOLINTBEGIN(google-explicit-constructor): rows are written as lists of plain values.
  ReportValue(std::string text) : text_(std::move(text)) {}
  ReportValue(absl::string_view text) : text_(text) {}
  ReportValue(const char* text) : text_(text) {}
  ReportValue(bool value) : text_(value ? "true" : "false"), is_text_(false) {}
  template <std::integral T>
  ReportValue(T number) : text_(absl::StrCat(+number)), is_text_(false) {}
  // NOLINTEND(google-explicit-constructor)

  const std::string& text() const { return text_; }
  bool is_text() const { return is_text_; }

 private:
  std::string text_;
  bool is_text_ = true;
};

// Names are in snake_case. They become JSON keys, on which scripts rely.
struct Report {
  struct Table {
    std::string name;
    std::vector<std::string> columns;
    std::vector<std::vector<ReportValue>> rows;  // Each as long as `columns`.
  };

  std::string format;  // Such as "federation-state".
  std::vector<std::pair<std::string, ReportValue>> fields;
  std::vector<Table> tables;
};

// One "name: value" line for each field, then the tables in aligned columns.
std::string ReportAsText(const Report& report);

}  // namespace wireup

#endif  // WIREUP_COMMON_REPORT_H_
