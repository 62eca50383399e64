#include "common/state_file.h"

#include <google/protobuf/message_lite.h>
#include <zlib.h>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "common/file.h"
#include "common/status.h"

namespace wireup {
namespace {

constexpr absl::string_view kMagic = "WIREUP\r\n";
constexpr size_t kWordBytes = 4;
constexpr size_t kHeaderBytes = kMagic.size() + 3 * kWordBytes;

void AppendWord(std::string& bytes, uint32_t word) {
  for (int shift = 24; shift >= 0; shift -= 8) bytes.push_back(static_cast<char>(word >> shift));
}

uint32_t TakeWord(absl::string_view& bytes) {
  uint32_t word = 0;
  for (const char byte : bytes.substr(0, kWordBytes)) word = word << 8 | static_cast<uint8_t>(byte);
  bytes.remove_prefix(kWordBytes);
  return word;
}

// Not crc32_z: srun would refuse the plugin if its user's LD_LIBRARY_PATH held an older zlib.
uint32_t Checksum(absl::string_view bytes) {
  return crc32(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

}  // namespace

bool HasStateMagic(absl::string_view bytes) { return absl::StartsWith(bytes, kMagic); }

std::string EncodeState(StateFormat format, absl::string_view payload) {
  std::string bytes(kMagic);
  AppendWord(bytes, format.kind.size());
  AppendWord(bytes, format.version);
  AppendWord(bytes, payload.size());
  absl::StrAppend(&bytes, format.kind, payload);
  AppendWord(bytes, Checksum(bytes));
  return bytes;
}

absl::StatusOr<StateEnvelope> DecodeState(absl::string_view bytes) {
  if (!HasStateMagic(bytes)) return absl::DataLossError("not a Wireup state file");
  if (bytes.size() < kHeaderBytes) return absl::DataLossError("damaged: the header is cut short");
  absl::string_view rest = bytes.substr(kMagic.size());
  const uint64_t kind_bytes = TakeWord(rest);
  const uint32_t version = TakeWord(rest);
  const uint64_t payload_bytes = TakeWord(rest);
  const uint64_t expected = kHeaderBytes + kind_bytes + payload_bytes + kWordBytes;
  if (bytes.size() != expected) {
    return absl::DataLossError(
        absl::StrCat("damaged: ", bytes.size(), " bytes where the header promises ", expected));
  }
  absl::string_view trailer = rest.substr(kind_bytes + payload_bytes);
  if (TakeWord(trailer) != Checksum(bytes.substr(0, bytes.size() - kWordBytes))) {
    return absl::DataLossError("damaged: the checksum does not match");
  }
  return StateEnvelope{.kind = std::string(rest.substr(0, kind_bytes)),
                       .version = version,
                       .payload = std::string(rest.substr(kind_bytes, payload_bytes))};
}

absl::Status ParseState(absl::string_view bytes, StateFormat format,
                        google::protobuf::MessageLite& message) {
  ASSIGN_OR_RETURN(const StateEnvelope envelope, DecodeState(bytes));
  if (envelope.kind != format.kind) {
    return absl::FailedPreconditionError(absl::StrCat("holds \"", absl::CHexEscape(envelope.kind),
                                                      "\" state, not \"", format.kind, "\""));
  }
  if (envelope.version > format.version) {
    return absl::FailedPreconditionError(
        absl::StrCat("written by a later Wireup: format version ", envelope.version,
                     ", and this release reads up to ", format.version));
  }
  if (!message.ParseFromString(envelope.payload)) {
    return absl::DataLossError("damaged: the payload does not parse");
  }
  return absl::OkStatus();
}

absl::Status SaveState(const std::string& path, StateFormat format,
                       const google::protobuf::MessageLite& message) {
  // Never write what LoadState would refuse.
  if (kHeaderBytes + format.kind.size() + message.ByteSizeLong() + kWordBytes >
      kMaxStateFileBytes) {
    return absl::OutOfRangeError(absl::StrCat("cannot save ", path, ": the state is larger than ",
                                              kMaxStateFileBytes, " bytes"));
  }
  return ReplaceFile(path, EncodeState(format, message.SerializeAsString()));
}

absl::Status LoadState(const std::string& path, StateFormat format,
                       google::protobuf::MessageLite& message) {
  ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path, kMaxStateFileBytes));
  return WithContext(ParseState(bytes, format, message), path);
}

}  // namespace wireup
