#ifndef WIREUP_TESTING_HEX_H_
#define WIREUP_TESTING_HEX_H_

#include <string>

#include "absl/strings/str_replace.h"

namespace wireup {

// The bytes that `digits` spell, with spaces ignored. Abseil's function for this has no one form
// that all of its releases accept.
inline std::string Hex(absl::string_view digits) {
  const std::string joined = absl::StrReplaceAll(digits, {{" ", ""}});
  std::string bytes;
  for (size_t i = 0; i < joined.size(); i += 2) {
    bytes.push_back(static_cast<char>(std::stoi(joined.substr(i, 2), nullptr, 16)));
  }
  return bytes;
}

}  // namespace wireup

#endif  // WIREUP_TESTING_HEX_H_
