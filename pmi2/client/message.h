// A task's side of both wire formats: it writes requests and reads replies. No I/O.

#ifndef WIREUP_PMI2_CLIENT_MESSAGE_H_
#define WIREUP_PMI2_CLIENT_MESSAGE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "pmi2/client/text.h"

namespace wireup::pmi::client {

// In either direction. Wireup's agent ends a job that sends more than 256 KiB.
inline constexpr size_t kMaxMessageBytes = size_t{255} << 10;

// What Wireup's agent stores.
inline constexpr int kMaxKeyBytes = 64;
inline constexpr int kMaxValueBytes = 1024;

enum class Syntax : uint8_t {
  kLine,   // PMI-1: "cmd=get key=k\n"
  kBlock,  // PMI-1's spawn, with a line for each field. Its reply is a kLine.
  kFrame,  // PMI-2: "18    cmd=kvs-get;key=k;"
};

// A line has no quoting, so there these bytes stand for a space and a newline. Text that holds one
// of them cannot be sent in a line.
inline constexpr char kSpaceStandIn = '\x1f';
inline constexpr char kNewlineStandIn = '\x1e';
bool HasStandIn(std::string_view text);
void RestoreStandIns(std::span<char> text);

// Thread-compatible.
class Request {
 public:
  // The names must outlive the request.
  static Request Line(std::string_view command, std::string_view reply_name);
  static Request SpawnBlock();
  static Request Frame(std::string_view command);

  Request& Add(std::string_view key, std::string_view value);
  Request& Add(std::string_view key, int value);
  // Adds the field named `list` followed by `index`.
  Request& AddListed(std::string_view list, int index, std::string_view value);
  // Ends a line with a field that keeps its spaces, which only Wireup's agent is sure to read.
  Request& AddWithSpaces(std::string_view key, std::string_view value);
  void StartNextBlock();

  Syntax syntax() const { return syntax_; }
  // False if it is too long, or holds what its syntax cannot carry.
  bool ok() const { return representable_ && body_.ok() && body_.size() <= kMaxMessageBytes; }
  bool IsAnsweredBy(std::string_view reply_name) const;

  // Appends the bytes to send. A `tag` other than 0 goes into a frame as its thrid.
  void Serialize(int tag, Text& out) const;

 private:
  Request(Syntax syntax, std::string_view command, std::string_view reply_name);
  void AppendValue(std::string_view value, bool keep_spaces);

  Syntax syntax_;
  std::string_view reply_name_;  // In a frame, "-response" follows it.
  bool representable_ = true;
  Text body_;
};

// One reply, which owns its text. Thread-compatible.
class Reply {
 public:
  static constexpr ptrdiff_t kIncomplete = 0;
  static constexpr ptrdiff_t kMalformed = -1;

  // Reads the reply at the start of `input`, and returns its size or one of the above.
  ptrdiff_t Parse(Syntax syntax, std::string_view input);

  std::string_view name() const { return Find("cmd").value_or(""); }
  // In a line, "value" runs to the end.
  std::optional<std::string_view> Find(std::string_view key) const;
  std::optional<int> Number(std::string_view key) const;
  bool IsTrue(std::string_view key) const;

  // Whether the server reported success, and if not, why.
  bool ok() const;
  std::string_view error() const;

 private:
  struct Field {
    std::string_view key;
    std::string_view value;
  };

  ptrdiff_t ParseLine(std::string_view input);
  ptrdiff_t ParseFrame(std::string_view input);
  void AddField(std::string_view key_and_value);

  Text text_;
  std::array<Field, 16> fields_;  // No server sends more than 11, and further ones are dropped.
  size_t field_count_ = 0;
};

}  // namespace wireup::pmi::client

#endif  // WIREUP_PMI2_CLIENT_MESSAGE_H_
