#ifndef WIREUP_PMI2_WIRE_REQUEST_H_
#define WIREUP_PMI2_WIRE_REQUEST_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/string_view.h"

namespace wireup::pmi {

enum class Protocol : uint8_t { kPmi1, kPmi2 };

// One request of a task, in either protocol. It borrows its text from the decoder.
struct Request {
  struct Field {
    absl::string_view key;
    absl::string_view value;
  };

  // The first field named `key`.
  std::optional<absl::string_view> Find(absl::string_view key) const {
    for (const Field& field : fields) {
      if (field.key == key) return field.value;
    }
    return std::nullopt;
  }

  // As Find, but empty if there is none.
  absl::string_view Text(absl::string_view key) const { return Find(key).value_or(""); }

  std::optional<int> Number(absl::string_view key) const {
    int number = 0;
    if (!absl::SimpleAtoi(Text(key), &number)) return std::nullopt;
    return number;
  }

  Protocol protocol = Protocol::kPmi1;
  absl::string_view command;
  std::vector<Field> fields;  // In the order sent; keys may repeat.
  absl::string_view raw;      // As it was on the wire.
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_WIRE_REQUEST_H_
