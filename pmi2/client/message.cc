#include "pmi2/client/message.h"

#include <strings.h>

#include <algorithm>
#include <charconv>

namespace wireup::pmi::client {
namespace {

constexpr size_t kNotFound = std::string_view::npos;
constexpr size_t kLengthBytes = 6;
constexpr std::string_view kCommandKey = "cmd=";

bool HasPrefix(std::string_view text, std::string_view prefix) {
  return ConsumePrefix(text, prefix);
}

}  // namespace

bool HasStandIn(std::string_view text) {
  return text.find(kSpaceStandIn) != kNotFound || text.find(kNewlineStandIn) != kNotFound;
}

void RestoreStandIns(std::span<char> text) {
  if (!HasStandIn({text.data(), text.size()})) return;
  std::ranges::replace(text, kSpaceStandIn, ' ');
  std::ranges::replace(text, kNewlineStandIn, '\n');
}

Request Request::Line(std::string_view command, std::string_view reply_name) {
  return {Syntax::kLine, command, reply_name};
}

Request Request::SpawnBlock() { return {Syntax::kBlock, "spawn", "spawn_result"}; }

Request Request::Frame(std::string_view command) { return {Syntax::kFrame, command, command}; }

Request::Request(Syntax syntax, std::string_view command, std::string_view reply_name)
    : syntax_(syntax), reply_name_(reply_name) {
  body_.Append(syntax == Syntax::kBlock ? "mcmd=" : kCommandKey).Append(command);
}

Request& Request::Add(std::string_view key, std::string_view value) {
  const char* separator = syntax_ == Syntax::kFrame ? ";" : syntax_ == Syntax::kLine ? " " : "\n";
  body_.Append(separator).Append(key).Append("=");
  AppendValue(value, /*keep_spaces=*/false);
  return *this;
}

Request& Request::Add(std::string_view key, int value) {
  Add(key, "").body_.Append(value);
  return *this;
}

Request& Request::AddListed(std::string_view list, int index, std::string_view value) {
  Text key;
  representable_ &= key.Append(list).Append(index).ok();
  return Add(key.view(), value);
}

Request& Request::AddWithSpaces(std::string_view key, std::string_view value) {
  Add(key, "").AppendValue(value, /*keep_spaces=*/true);
  return *this;
}

void Request::StartNextBlock() { body_.Append("\nendcmd\nmcmd=spawn"); }

void Request::AppendValue(std::string_view value, bool keep_spaces) {
  if (value.size() > kMaxMessageBytes) {
    representable_ = false;
    return;
  }
  while (syntax_ == Syntax::kFrame && value.find(';') != kNotFound) {
    body_.Append(Cut(value, ';')).Append(";;");
  }
  const size_t start = body_.size();
  body_.Append(value);
  if (syntax_ == Syntax::kBlock) representable_ &= value.find('\n') == kNotFound;
  if (syntax_ != Syntax::kLine) return;
  representable_ &= !HasStandIn(value);
  const std::span<char> appended = body_.bytes().subspan(start);
  std::ranges::replace(appended, '\n', kNewlineStandIn);
  if (!keep_spaces) std::ranges::replace(appended, ' ', kSpaceStandIn);
}

bool Request::IsAnsweredBy(std::string_view reply_name) const {
  return ConsumePrefix(reply_name, reply_name_) &&
         reply_name == (syntax_ == Syntax::kFrame ? "-response" : "");
}

void Request::Serialize(int tag, Text& out) const {
  if (syntax_ != Syntax::kFrame) {
    out.Append(body_.view()).Append(syntax_ == Syntax::kLine ? "\n" : "\nendcmd\n");
    return;
  }
  const size_t start = out.size();
  out.Append("      ").Append(body_.view());
  if (tag != 0) out.Append(";thrid=").Append(tag);
  if (!out.Append(";").ok()) return;
  char* length = out.bytes().data() + start;
  std::to_chars(length, length + kLengthBytes, out.size() - start - kLengthBytes);
}

ptrdiff_t Reply::Parse(Syntax syntax, std::string_view input) {
  text_.Clear();
  field_count_ = 0;
  return syntax == Syntax::kFrame ? ParseFrame(input) : ParseLine(input);
}

ptrdiff_t Reply::ParseLine(std::string_view input) {
  if (!HasPrefix(input, kCommandKey) && !HasPrefix(kCommandKey, input)) return kMalformed;
  const size_t end = input.find('\n');
  if (std::min(end, input.size()) > kMaxMessageBytes) return kMalformed;
  if (end == kNotFound) return kIncomplete;
  if (!text_.Append(Front(input, end)).ok()) return kMalformed;
  std::string_view line = text_.view();
  while (!line.empty() && !HasPrefix(line, "value=")) AddField(Cut(line, ' '));
  AddField(line);
  return static_cast<ptrdiff_t>(end + 1);
}

ptrdiff_t Reply::ParseFrame(std::string_view input) {
  if (input.size() < kLengthBytes) return kIncomplete;
  const auto size = static_cast<size_t>(ParseInt(Front(input, kLengthBytes)).value_or(-1));
  if (size > kMaxMessageBytes) return kMalformed;
  if (input.size() - kLengthBytes < size) return kIncomplete;
  std::string_view body(input.data() + kLengthBytes, size);
  // Reserved in full, as the fields point into it while it fills.
  if (!HasPrefix(body, kCommandKey) || !body.ends_with(';') || !text_.Reserve(size)) {
    return kMalformed;
  }
  while (!body.empty()) {
    const size_t start = text_.size();
    text_.Append(Cut(body, ';'));
    while (ConsumePrefix(body, ";")) {
      if (body.empty()) return kMalformed;
      text_.Append(";").Append(Cut(body, ';'));
    }
    AddField({text_.view().data() + start, text_.size() - start});
  }
  return static_cast<ptrdiff_t>(kLengthBytes + size);
}

void Reply::AddField(std::string_view key_and_value) {
  if (field_count_ == fields_.size() || key_and_value.find('=') == kNotFound) return;
  const std::string_view key = Cut(key_and_value, '=');
  fields_[field_count_++] = {key, key_and_value};
}

std::optional<std::string_view> Reply::Find(std::string_view key) const {
  for (const Field& field : std::span(fields_).first(field_count_)) {
    if (field.key == key) return field.value;
  }
  return std::nullopt;
}

std::optional<int> Reply::Number(std::string_view key) const {
  return ParseInt(Find(key).value_or(""));
}

bool Reply::IsTrue(std::string_view key) const {
  const std::string_view value = Find(key).value_or("");
  return value.size() == 4 && strncasecmp(&value.front(), "TRUE", value.size()) == 0;
}

// Slurm's PMI-1 server answers the name service with "info" alone.
bool Reply::ok() const { return Find("rc") ? Number("rc") == 0 : Find("info") != "fail"; }

std::string_view Reply::error() const {
  return Find("errmsg").value_or(Find("msg").value_or("no reason given"));
}

}  // namespace wireup::pmi::client
