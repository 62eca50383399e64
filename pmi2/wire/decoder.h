#ifndef WIREUP_PMI2_WIRE_DECODER_H_
#define WIREUP_PMI2_WIRE_DECODER_H_

#include <cstddef>
#include <string>

#include "absl/status/statusor.h"
#include "pmi2/wire/request.h"

namespace wireup::pmi {

// The longest PMI-1 line or spawn block, and the longest PMI-2 frame.
inline constexpr size_t kMaxRequestBytes = size_t{256} << 10;
inline constexpr size_t kMaxRequestFields = 16384;

// Splits one task's byte stream into requests, alike however the bytes arrive. Thread-compatible.
//
// PMI-1 is lines of `cmd=NAME key=value ...`, but for spawn, which is a block of lines from
// `mcmd=spawn` to `endcmd`. PMI-2 is frames of a 6-byte length and `cmd=NAME;key=value;...`, but
// for init, which is always a PMI-1 line.
class RequestDecoder {
 public:
  // How the bytes that follow are read; PMI-1 at first.
  void set_protocol(Protocol protocol) { protocol_ = protocol; }

  // Invalidates the last request.
  void Append(absl::string_view bytes);

  // The next request, valid until the next call, or null if more bytes are needed. A broken or
  // oversize one is InvalidArgument, and so is every later call.
  absl::StatusOr<const Request*> Next();

  // Has Next give the request that it just gave once more.
  void PutBack() { start_ -= request_.raw.size(); }

 private:
  // Each returns how many bytes of `input` the request took, or 0 if it is not whole yet.
  absl::StatusOr<size_t> DecodePmi1(absl::string_view input);
  absl::StatusOr<size_t> DecodePmi2(absl::string_view input);

  void SplitLine(absl::string_view line);
  void SplitSpawnBlock(absl::string_view block);
  bool SplitFrame(absl::string_view body);
  void AddField(absl::string_view key_and_value);

  Protocol protocol_ = Protocol::kPmi1;
  std::string buffer_;
  size_t start_ = 0;     // Of the first byte not yet decoded.
  size_t searched_ = 0;  // Bytes after start_ that hold no end of a PMI-1 request.
  bool frames_end_in_junk_ = false;
  std::string unescaped_;
  Request request_;
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_WIRE_DECODER_H_
