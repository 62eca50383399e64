// Drives a RequestDecoder for the tests and fuzzers.

#ifndef WIREUP_PMI2_WIRE_DECODE_ALL_H_
#define WIREUP_PMI2_WIRE_DECODE_ALL_H_

#include <cstdlib>
#include <string>

#include "pmi2/wire/decoder.h"
#include "pmi2/wire/reply.h"

namespace wireup::pmi {

// Feeds `input` in pieces of `piece_size` bytes. Gives "[cmd=get][key=a]\n" for each request, and
// then the message of any error.
inline std::string DecodeAll(Protocol protocol, absl::string_view input, size_t piece_size) {
  RequestDecoder decoder;
  decoder.set_protocol(protocol);
  std::string text;
  for (size_t offset = 0; offset < input.size(); offset += piece_size) {
    decoder.Append(input.substr(offset, piece_size));
    while (true) {
      const absl::StatusOr<const Request*> request = decoder.Next();
      if (!request.ok()) return absl::StrCat(text, request.status().message());
      if (*request == nullptr) break;
      for (const auto& [key, value] : (*request)->fields) {
        absl::StrAppend(&text, "[", key, "=", value, "]");
      }
      text += '\n';
    }
  }
  return text;
}

// Aborts unless the input decodes alike whole and in pieces.
inline void CheckSplitsAgree(Protocol protocol, const uint8_t* data, size_t size) {
  const absl::string_view input(reinterpret_cast<const char*>(data), size);
  const std::string whole = DecodeAll(protocol, input, size);
  if (whole != DecodeAll(protocol, input, 1 + size % 13)) std::abort();
}

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_WIRE_DECODE_ALL_H_
