#include "common/pack.h"

#include <bit>
#include <utility>

#include "absl/strings/str_cat.h"

namespace wireup {
namespace {

// Slurm packs a double as the bits of this multiple of it.
constexpr double kDoubleScale = 1e6;

}  // namespace

void PackWriter::Integer(uint64_t value, size_t width) {
  char big_endian[sizeof(value)];
  for (size_t i = 0; i < width; ++i) {
    big_endian[i] = static_cast<char>(value >> (8 * (width - 1 - i)));
  }
  Raw({big_endian, width});
}

void PackWriter::Double(double value) { U64(std::bit_cast<uint64_t>(value * kDoubleScale)); }

void PackWriter::Raw(absl::string_view bytes) {
  if (!status_.ok()) return;
  if (bytes.size() > max_bytes_ - bytes_.size()) {
    status_ = absl::OutOfRangeError(absl::StrCat("packed data exceeds ", max_bytes_, " bytes"));
    return;
  }
  bytes_.append(bytes.data(), bytes.size());
}

void PackWriter::Length(size_t length) {
  if (status_.ok() && length > kMaxPackedMemBytes) {
    status_ = absl::OutOfRangeError(
        absl::StrCat("a length of ", length, " exceeds the limit of ", kMaxPackedMemBytes));
  }
  U32(static_cast<uint32_t>(length));
}

void PackWriter::Mem(absl::string_view bytes) {
  Length(bytes.size());
  Raw(bytes);
}

void PackWriter::Str(std::optional<absl::string_view> text) {
  if (!text) {
    U32(0);
    return;
  }
  Length(text->size() + 1);
  Raw(*text);
  U8(0);
}

template <typename T>
void PackWriter::Array(absl::Span<const T> values) {
  Length(values.size());
  for (const T value : values) Integer(value, sizeof(T));
}

void PackWriter::U16Array(absl::Span<const uint16_t> values) { Array(values); }
void PackWriter::U32Array(absl::Span<const uint32_t> values) { Array(values); }
void PackWriter::U64Array(absl::Span<const uint64_t> values) { Array(values); }

void PackWriter::StrArray(absl::Span<const std::optional<std::string>> values) {
  Length(values.size());
  for (const std::optional<std::string>& value : values) Str(value);
}

absl::StatusOr<std::string> PackWriter::Finish() && {
  if (!status_.ok()) return status_;
  return std::move(bytes_);
}

void PackReader::Fail(absl::string_view reason) {
  if (ok()) status_ = absl::DataLossError(absl::StrCat(reason, " (at byte ", offset_, ")"));
}

absl::string_view PackReader::Raw(size_t size) {
  if (!ok()) return {};
  if (size > remaining()) {
    Fail(absl::StrCat("truncated: ", size, " bytes needed, ", remaining(), " left"));
    return {};
  }
  const absl::string_view result(bytes_.data() + offset_, size);
  offset_ += size;
  return result;
}

uint64_t PackReader::Integer(size_t width) {
  uint64_t value = 0;
  for (const char byte : Raw(width)) value = value << 8 | static_cast<uint8_t>(byte);
  return value;
}

double PackReader::Double() { return std::bit_cast<double>(U64()) / kDoubleScale; }

absl::string_view PackReader::Mem() {
  const uint32_t size = U32();
  if (size > kMaxPackedMemBytes) {
    Fail(absl::StrCat("a length of ", size, " exceeds the limit of ", kMaxPackedMemBytes));
  }
  return Raw(size);
}

std::optional<absl::string_view> PackReader::Str() {
  const absl::string_view bytes = Mem();
  if (bytes.empty()) return std::nullopt;
  if (bytes.back() != '\0') {
    Fail("a string lacks its closing zero byte");
    return std::nullopt;
  }
  return bytes.substr(0, bytes.size() - 1);
}

uint32_t PackReader::Count(size_t element_bytes) {
  const uint32_t count = U32();
  if (element_bytes > 0 && count > remaining() / element_bytes) {
    Fail(absl::StrCat("truncated: ", count, " elements announced, ", remaining(), " bytes left"));
    return 0;
  }
  return count;
}

template <typename T>
std::vector<T> PackReader::Array() {
  std::vector<T> values(Count(sizeof(T)));
  for (T& value : values) value = static_cast<T>(Integer(sizeof(T)));
  return values;
}

std::vector<uint16_t> PackReader::U16Array() { return Array<uint16_t>(); }
std::vector<uint32_t> PackReader::U32Array() { return Array<uint32_t>(); }
std::vector<uint64_t> PackReader::U64Array() { return Array<uint64_t>(); }

std::vector<std::optional<std::string>> PackReader::StrArray() {
  std::vector<std::optional<std::string>> values(Count(sizeof(uint32_t)));
  for (std::optional<std::string>& value : values) {
    if (const std::optional<absl::string_view> text = Str()) value.emplace(*text);
  }
  if (!ok()) values.clear();
  return values;
}

absl::Status PackReader::Finish() {
  if (remaining() > 0) Fail(absl::StrCat(remaining(), " unexpected bytes follow the data"));
  return status_;
}

}  // namespace wireup
