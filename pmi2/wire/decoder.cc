#include "pmi2/wire/decoder.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "common/status.h"

namespace wireup::pmi {
namespace {

constexpr size_t kNotFound = absl::string_view::npos;
constexpr size_t kLengthBytes = 6;
constexpr absl::string_view kLineStart = "cmd=";
constexpr absl::string_view kBlockStart = "mcmd=";
constexpr absl::string_view kBlockEnd = "\nendcmd\n";

// MPICH 4.0's PMI-2 client counts the length field into the length, and sends as much junk.
constexpr size_t kJunkBytes = kLengthBytes;

bool MayStartWith(absl::string_view input, absl::string_view prefix) {
  return absl::StartsWith(prefix, input.substr(0, prefix.size()));
}

// PMI-1 has no quoting, so a field that may hold spaces comes last and takes the rest of the line.
bool TakesRestOfLine(absl::string_view field) {
  return absl::StartsWith(field, "value=") || absl::StartsWith(field, "message=") ||
         absl::StartsWith(field, "error_msg=");
}

absl::Status TooLong() {
  return absl::InvalidArgumentError(
      absl::StrCat("a request longer than ", kMaxRequestBytes >> 10, " KiB"));
}

}  // namespace

void RequestDecoder::Append(absl::string_view bytes) {
  buffer_.erase(0, start_);
  start_ = 0;
  buffer_.append(bytes.data(), bytes.size());
}

absl::StatusOr<const Request*> RequestDecoder::Next() {
  const absl::string_view input = absl::string_view(buffer_).substr(start_);
  if (input.empty()) return nullptr;
  const bool is_line = protocol_ == Protocol::kPmi1 || MayStartWith(input, "cmd=in");
  request_.protocol = is_line ? Protocol::kPmi1 : Protocol::kPmi2;
  request_.fields.clear();
  ASSIGN_OR_RETURN(const size_t size, is_line ? DecodePmi1(input) : DecodePmi2(input));
  if (size == 0) return nullptr;
  if (request_.fields.size() > kMaxRequestFields) {
    return absl::InvalidArgumentError(
        absl::StrCat("a request with more than ", kMaxRequestFields, " fields"));
  }
  request_.command = request_.fields.front().value;
  request_.raw = input.substr(0, size);
  start_ += size;
  searched_ = 0;
  return &request_;
}

absl::StatusOr<size_t> RequestDecoder::DecodePmi1(absl::string_view input) {
  const bool is_block = MayStartWith(input, kBlockStart);
  if (!is_block && !MayStartWith(input, kLineStart)) {
    return absl::InvalidArgumentError("a line that does not start with \"cmd=\"");
  }
  const absl::string_view terminator = is_block ? kBlockEnd : "\n";
  const size_t end = input.substr(0, kMaxRequestBytes).find(terminator, searched_);
  if (end == kNotFound) {
    if (input.size() >= kMaxRequestBytes) return TooLong();
    searched_ = input.size() - std::min(input.size(), terminator.size() - 1);
    return 0;
  }
  if (is_block) {
    SplitSpawnBlock(input.substr(0, end));
  } else {
    SplitLine(input.substr(0, end));
  }
  return end + terminator.size();
}

absl::StatusOr<size_t> RequestDecoder::DecodePmi2(absl::string_view input) {
  if (input.size() < kLengthBytes) return 0;
  const absl::string_view length = input.substr(0, kLengthBytes);
  size_t size = 0;
  if (!absl::SimpleAtoi(length, &size)) {
    return absl::InvalidArgumentError(
        absl::StrCat("a frame whose length is \"", absl::CHexEscape(length), "\""));
  }
  if (size > kMaxRequestBytes) return TooLong();
  if (input.size() - kLengthBytes < size) return 0;

  // Junk can look like a field, so try first what fitted this client's last frame.
  const absl::string_view body = input.substr(kLengthBytes, size);
  for (const bool has_junk : {frames_end_in_junk_, !frames_end_in_junk_}) {
    if (SplitFrame(body.substr(0, has_junk ? size - std::min(size, kJunkBytes) : size))) {
      frames_end_in_junk_ = has_junk;
      return kLengthBytes + size;
    }
  }
  return absl::InvalidArgumentError("a frame that is not \"cmd=NAME;key=value;...\"");
}

void RequestDecoder::SplitLine(absl::string_view line) {
  while (!line.empty()) {
    const size_t end = TakesRestOfLine(line) ? kNotFound : line.find(' ');
    AddField(line.substr(0, end));
    line.remove_prefix(end == kNotFound ? line.size() : end + 1);
  }
}

void RequestDecoder::SplitSpawnBlock(absl::string_view block) {
  for (const absl::string_view line : absl::StrSplit(block, '\n')) AddField(line);
}

bool RequestDecoder::SplitFrame(absl::string_view body) {
  request_.fields.clear();
  if (!absl::StartsWith(body, kLineStart)) return false;
  // Reserved in full, as the fields point into it while it fills.
  unescaped_.clear();
  unescaped_.reserve(body.size());
  size_t field_start = 0;
  while (!body.empty()) {
    const size_t end = body.find(';');
    if (end == kNotFound) return false;
    const bool is_doubled = body.substr(end + 1, 1) == ";";
    unescaped_.append(body.data(), is_doubled ? end + 1 : end);
    body.remove_prefix(is_doubled ? end + 2 : end + 1);
    if (is_doubled) continue;
    const absl::string_view field = absl::string_view(unescaped_).substr(field_start);
    if (!absl::StrContains(field, '=')) return false;
    AddField(field);
    field_start = unescaped_.size();
  }
  return field_start == unescaped_.size();
}

void RequestDecoder::AddField(absl::string_view key_and_value) {
  const size_t equals = key_and_value.find('=');
  if (equals == kNotFound || request_.fields.size() > kMaxRequestFields) return;
  request_.fields.push_back({key_and_value.substr(0, equals), key_and_value.substr(equals + 1)});
}

}  // namespace wireup::pmi
