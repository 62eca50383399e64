#include "pmi2/client/text.h"

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <utility>

namespace wireup::pmi::client {
namespace {

constexpr size_t kLeastCapacity = 512;

}  // namespace

Text::~Text() { std::free(data_); }

Text& Text::Append(std::string_view text) {
  if (Reserve(text.size())) {
    std::copy(text.begin(), text.end(), data_ + size_);
    size_ += text.size();
  }
  return *this;
}

Text& Text::Append(int number) {
  char digits[16];
  return Append({digits, std::to_chars(std::begin(digits), std::end(digits), number).ptr});
}

void Text::Clear() {
  size_ = 0;
  failed_ = false;
}

void Text::DropFront(size_t count) {
  if (count == 0) return;
  std::copy(data_ + count, data_ + size_, data_);
  size_ -= count;
}

bool Text::Reserve(size_t count) {
  if (failed_ || count <= capacity_ - size_) return ok();
  const size_t capacity = std::max({kLeastCapacity, 2 * capacity_, size_ + count});
  void* data = std::realloc(data_, capacity);
  failed_ = data == nullptr;
  if (failed_) return false;
  data_ = static_cast<char*>(data);
  capacity_ = capacity;
  return true;
}

void Text::Swap(Text& other) {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  std::swap(capacity_, other.capacity_);
  std::swap(failed_, other.failed_);
}

std::string_view Cut(std::string_view& text, char separator) {
  const std::string_view front = Front(text, text.find(separator));
  text.remove_prefix(std::min(front.size() + 1, text.size()));
  return front;
}

bool ConsumePrefix(std::string_view& text, std::string_view prefix) {
  if (text.size() < prefix.size() || !std::equal(prefix.begin(), prefix.end(), text.begin())) {
    return false;
  }
  text.remove_prefix(prefix.size());
  return true;
}

std::optional<int> ParseInt(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  int number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return number;
}

bool CopyOut(std::string_view text, char* buffer, int capacity) {
  if (buffer == nullptr || capacity <= 0) return false;
  const size_t size = std::min(text.size(), static_cast<size_t>(capacity) - 1);
  *std::copy_n(text.begin(), size, buffer) = '\0';
  return size == text.size();
}

void Complain(std::initializer_list<std::string_view> parts) {
  Text line;
  line.Append("wireup: ");
  for (const std::string_view part : parts) line.Append(part);
  if (line.Append("\n").ok()) std::fwrite(line.bytes().data(), 1, line.size(), stderr);
}

}  // namespace wireup::pmi::client
