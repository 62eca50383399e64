#ifndef WIREUP_PMI2_WIRE_REPLY_H_
#define WIREUP_PMI2_WIRE_REPLY_H_

#include <cstdint>
#include <string>

#include "absl/strings/str_cat.h"
#include "pmi2/wire/request.h"

namespace wireup::pmi {

// PMI's error numbers.
enum class ReplyCode : int8_t {
  kFailure = -1,
  kSuccess = 0,
  kNoMemory = 2,
  kInvalidArgument = 3,
  kInvalidKey = 4,
  kKeyTooLong = 5,
  kInvalidValue = 6,
  kValueTooLong = 7,
  kInvalidArguments = 10,
};

// The reply to one request. It owns its text, so it can be finished long after the request has
// gone. Thread-compatible.
class Reply {
 public:
  // `pmi1_name` is the reply's name in PMI-1; PMI-2 derives it from the request's.
  Reply(const Request& request, absl::string_view pmi1_name);

  Protocol protocol() const { return protocol_; }

  // Makes this an error reply. Call it before Add, and once at most.
  Reply& Fail(ReplyCode code, absl::string_view message);

  // In PMI-1 only the last field may hold spaces, and none a newline.
  Reply& Add(absl::string_view key, const absl::AlphaNum& value);

  // The bytes to send, valid as long as this object. Call it once.
  absl::string_view Finish();

 private:
  void AddCode(ReplyCode code);

  Protocol protocol_;
  bool has_code_ = false;
  std::string text_;
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_WIRE_REPLY_H_
