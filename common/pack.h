// Slurm's buffer format: values one after another, big-endian, with no tags or padding.
//
// Both classes remember their first error and do nothing after it, so a caller handles a whole
// record and then checks status() once. Thread-compatible.

#ifndef WIREUP_COMMON_PACK_H_
#define WIREUP_COMMON_PACK_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace wireup {

// Slurm's own limits.
inline constexpr size_t kMaxPackedMemBytes = size_t{1} << 30;
inline constexpr size_t kMaxPackedBufferBytes = 0xffff0000;

// Slurm's marker for "not set".
inline constexpr uint32_t kNoVal32 = 0xfffffffe;

class PackWriter {
 public:
  explicit PackWriter(size_t max_bytes = kMaxPackedBufferBytes) : max_bytes_(max_bytes) {}

  void U8(uint8_t value) { Integer(value, 1); }
  void U16(uint16_t value) { Integer(value, 2); }
  void U32(uint32_t value) { Integer(value, 4); }
  void U64(uint64_t value) { Integer(value, 8); }
  void Bool(bool value) { U8(value ? 1 : 0); }
  void Time(int64_t seconds) { U64(static_cast<uint64_t>(seconds)); }
  void Double(double value);

  // The bytes alone: the reader must know how many.
  void Raw(absl::string_view bytes);
  // A length, then the bytes.
  void Mem(absl::string_view bytes);
  // A Mem that ends in a zero byte. nullopt is C's null, which differs from "".
  void Str(std::optional<absl::string_view> text);

  // A count, then the elements.
  void U16Array(absl::Span<const uint16_t> values);
  void U32Array(absl::Span<const uint32_t> values);
  void U64Array(absl::Span<const uint64_t> values);
  void StrArray(absl::Span<const std::optional<std::string>> values);

  // OutOfRange once a value or the whole buffer was too large.
  const absl::Status& status() const { return status_; }
  const std::string& bytes() const { return bytes_; }
  absl::StatusOr<std::string> Finish() &&;

 private:
  void Integer(uint64_t value, size_t width);
  void Length(size_t length);
  template <typename T>
  void Array(absl::Span<const T> values);

  size_t max_bytes_;
  std::string bytes_;
  absl::Status status_;
};

// A cursor over borrowed bytes, which must outlive it and every view that it returns. After an
// error, reads give zero or nothing. Nothing is allocated for data that is not there.
class PackReader {
 public:
  explicit PackReader(absl::string_view bytes) : bytes_(bytes) {}

  uint8_t U8() { return static_cast<uint8_t>(Integer(1)); }
  uint16_t U16() { return static_cast<uint16_t>(Integer(2)); }
  uint32_t U32() { return static_cast<uint32_t>(Integer(4)); }
  uint64_t U64() { return Integer(8); }
  bool Bool() { return U8() != 0; }
  int64_t Time() { return static_cast<int64_t>(U64()); }
  double Double();

  absl::string_view Raw(size_t size);
  absl::string_view Mem();
  // Without its closing zero, which must be there.
  std::optional<absl::string_view> Str();

  // A u32 count of elements of at least `element_bytes` each. It is an error if that many cannot
  // follow, so the result is safe to reserve memory for and to loop over.
  uint32_t Count(size_t element_bytes);

  std::vector<uint16_t> U16Array();
  std::vector<uint32_t> U32Array();
  std::vector<uint64_t> U64Array();
  std::vector<std::optional<std::string>> StrArray();

  // Records an error that the caller found in the values, unless there is one already.
  void Fail(absl::string_view reason);

  bool ok() const { return status_.ok(); }
  // DataLoss, with the reason and the offset.
  const absl::Status& status() const { return status_; }
  // As status(), but bytes left over are an error too.
  absl::Status Finish();

  size_t offset() const { return offset_; }
  size_t remaining() const { return bytes_.size() - offset_; }

 private:
  uint64_t Integer(size_t width);
  template <typename T>
  std::vector<T> Array();

  absl::string_view bytes_;
  size_t offset_ = 0;
  absl::Status status_;
};

}  // namespace wireup

#endif  // WIREUP_COMMON_PACK_H_
