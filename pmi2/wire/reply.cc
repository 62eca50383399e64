#include "pmi2/wire/reply.h"

#include "absl/strings/ascii.h"

namespace wireup::pmi {
namespace {

// A reply repeats these two parts of the request, and must stay small.
constexpr size_t kMaxEchoBytes = 128;

constexpr size_t kUsualReplyBytes = 384;

void AppendPmi2Value(std::string& text, absl::string_view value) {
  for (size_t end = 0; (end = value.find(';')) != absl::string_view::npos;) {
    text.append(value.data(), end).append(";;");
    value.remove_prefix(end + 1);
  }
  text.append(value.data(), value.size());
}

void AppendPmi2Field(std::string& text, absl::string_view key, absl::string_view value) {
  text.append(key.data(), key.size()).append("=");
  AppendPmi2Value(text, value);
  text += ';';
}

}  // namespace

Reply::Reply(const Request& request, absl::string_view pmi1_name) : protocol_(request.protocol) {
  text_.reserve(kUsualReplyBytes);
  if (protocol_ == Protocol::kPmi1) {
    absl::StrAppend(&text_, "cmd=", pmi1_name.substr(0, kMaxEchoBytes));
    return;
  }
  text_ += "      cmd=";  // Finish writes the length over the spaces.
  AppendPmi2Value(text_, request.command.substr(0, kMaxEchoBytes));
  text_ += "-response;";
  if (const auto thread = request.Find("thrid")) {
    AppendPmi2Field(text_, "thrid", thread->substr(0, kMaxEchoBytes));
  }
}

Reply& Reply::Fail(ReplyCode code, absl::string_view message) {
  AddCode(code);
  std::string text(message.substr(0, 512));
  for (char& c : text) {
    // Some clients of each protocol stumble over these.
    if (protocol_ == Protocol::kPmi1 && (c == ' ' || c == '=')) c = '_';
    if (c == ';' || absl::ascii_iscntrl(c)) c = ',';
  }
  return Add(protocol_ == Protocol::kPmi1 ? "msg" : "errmsg", text);
}

Reply& Reply::Add(absl::string_view key, const absl::AlphaNum& value) {
  if (!has_code_) AddCode(ReplyCode::kSuccess);
  if (protocol_ == Protocol::kPmi1) {
    absl::StrAppend(&text_, " ", key, "=", value);
  } else {
    AppendPmi2Field(text_, key, value.Piece());
  }
  return *this;
}

absl::string_view Reply::Finish() {
  if (!has_code_) AddCode(ReplyCode::kSuccess);
  if (protocol_ == Protocol::kPmi1) {
    text_ += '\n';
  } else {
    const std::string length = absl::StrCat(text_.size() - 6);
    text_.replace(0, length.size(), length);
  }
  return text_;
}

void Reply::AddCode(ReplyCode code) {
  has_code_ = true;
  Add("rc", static_cast<int>(code));
}

}  // namespace wireup::pmi
