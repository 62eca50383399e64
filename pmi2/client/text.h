// Strings for code that may use nothing but the C library: std::string and
// std::string_view::substr would bring libstdc++ into the user's program.

#ifndef WIREUP_PMI2_CLIENT_TEXT_H_
#define WIREUP_PMI2_CLIENT_TEXT_H_

#include <cstddef>
#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>

namespace wireup::pmi::client {

// A growing string. If memory runs out, it stays !ok() until cleared. Thread-compatible.
class Text {
 public:
  constexpr Text() = default;
  Text(Text&& other) noexcept { Swap(other); }
  Text& operator=(Text&& other) noexcept {
    Swap(other);
    return *this;
  }
  ~Text();

  Text& Append(std::string_view text);
  Text& Append(int number);
  void Clear();

  bool ok() const { return !failed_; }
  size_t size() const { return size_; }
  std::string_view view() const { return {data_, size_}; }
  std::span<char> bytes() { return {data_, size_}; }
  void DropFront(size_t count);

  // Makes room for `count` more bytes, so that appending them moves nothing.
  bool Reserve(size_t count);

 private:
  void Swap(Text& other);

  char* data_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
  bool failed_ = false;
};

// A null pointer reads as the empty string.
inline std::string_view View(const char* text) { return text != nullptr ? text : ""; }

// At most the first `count` bytes.
inline std::string_view Front(std::string_view text, size_t count) {
  if (count < text.size()) text.remove_suffix(text.size() - count);
  return text;
}

// Removes and returns what precedes the first `separator`, which goes too; all, if there is none.
std::string_view Cut(std::string_view& text, char separator);

bool ConsumePrefix(std::string_view& text, std::string_view prefix);

// A decimal number, with nothing but spaces around it.
std::optional<int> ParseInt(std::string_view text);

// Stores as much of `text` as fits, with a closing zero. False if that is not all.
bool CopyOut(std::string_view text, char* buffer, int capacity);

// Writes "wireup: " and the parts as one line to standard error.
void Complain(std::initializer_list<std::string_view> parts);

}  // namespace wireup::pmi::client

#endif  // WIREUP_PMI2_CLIENT_TEXT_H_
