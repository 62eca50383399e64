#include "pmi2/pmix/host/wire.h"

#include <pmix.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace wireup::pmi {
namespace {

using Kind = ClientRequest::Kind;

// A header has an index, a tag and the length of the rest. Only a greeting's is in the machine's
// byte order.
constexpr size_t kTagOffset = 4;
constexpr size_t kLengthOffset = 8;

constexpr uint64_t kSimpleClient = 0;

enum Command : uint8_t {
  kCommit = 2,
  kFence = 3,
  kGet = 4,
  kFinalize = 5,
  kConnect = 10,
  kDisconnect = 11,
  kJobControl = 18,
  kConstruct = 24,
  kDestruct = 28,
};

// A cursor over borrowed bytes. After one read has failed, all give zero or nothing.
class Reader {
 public:
  Reader(absl::string_view bytes, Encoding encoding) : rest_(bytes), encoding_(encoding) {}

  bool ok() const { return ok_; }
  absl::string_view rest() const { return rest_; }
  void Require(bool condition) { ok_ = ok_ && condition; }

  absl::string_view Bytes(uint64_t count) {
    Require(count <= rest_.size());
    const absl::string_view taken = rest_.substr(0, ok_ ? count : 0);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  absl::string_view UpToZero() {
    const absl::string_view text = Bytes(rest_.find('\0'));
    Bytes(1);
    return text;
  }

  uint64_t BigEndian(size_t width) {
    uint64_t number = 0;
    for (const char byte : Bytes(width)) number = number << 8 | static_cast<uint8_t>(byte);
    return number;
  }

  uint64_t Unsigned(size_t width) {
    if (encoding_ == Encoding::kFixed) return BigEndian(width);
    uint64_t number = 0;
    for (int shift = 0;; shift += 7) {
      const uint64_t byte = BigEndian(1);
      if (shift == 56 || byte < 0x80) return number | byte << shift;
      number |= (byte & 0x7f) << shift;
    }
  }

  // A negative one reads as 0.
  uint64_t Signed(size_t width) {
    const uint64_t bits = Unsigned(width);
    if (encoding_ == Encoding::kCompact) return bits % 2 == 0 ? bits / 2 : 0;
    return bits >> (8 * width - 1) == 0 ? bits : 0;
  }

  // The fixed encoding names the type of an int or a size_t, as their widths differ by machine.
  void SkipTypeName() {
    if (encoding_ == Encoding::kFixed) Unsigned(2);
  }

  uint64_t Size() {
    SkipTypeName();
    return Unsigned(sizeof(size_t));
  }

  absl::string_view String() {
    const absl::string_view bytes = Bytes(Signed(4));
    return bytes.substr(0, bytes.find('\0'));
  }

  // Each field of a request begins with its number of items.
  Reader& Field(uint64_t items = 1) {
    Require(Signed(4) == items);
    return *this;
  }

  // Two fields: a size, and unless that is 0, so many items.
  template <typename ReadItem>
  void Array(ReadItem read_item) {
    const uint64_t size = Field().Size();
    if (size > 0) Field(size);
    for (uint64_t item = 0; item < size && ok_; ++item) read_item();
  }

 private:
  absl::string_view rest_;
  Encoding encoding_;
  bool ok_ = true;
};

// It fails at a value that is neither a number nor text, as it cannot tell where that ends.
void ReadDirective(Reader& reader, ClientRequest& request) {
  const absl::string_view key = reader.String();
  reader.Unsigned(4);  // Its flags.
  const uint64_t type = reader.Unsigned(2);
  if (type == PMIX_INT || type == PMIX_UINT) reader.SkipTypeName();
  uint64_t number = 0;
  absl::string_view text;
  if (type == PMIX_UNDEF) {
    number = 1;
  } else if (type == PMIX_BOOL) {
    number = reader.BigEndian(1);
  } else if (type == PMIX_INT || type == PMIX_INT32 || type == PMIX_INT64) {
    number = reader.Signed(type == PMIX_INT64 ? 8 : 4);
  } else if (type == PMIX_UINT || type == PMIX_UINT32 || type == PMIX_UINT64) {
    number = reader.Unsigned(type == PMIX_UINT64 ? 8 : 4);
  } else if (type == PMIX_SIZE) {
    number = reader.Size();
  } else {
    reader.Require(type == PMIX_STRING);
    text = reader.String();
  }
  if (key == PMIX_COLLECT_DATA) request.may_collect = number != 0;
  if (key == PMIX_TIMEOUT) request.timeout_seconds = std::min<uint64_t>(number, INT32_MAX);
  if (key == PMIX_REGISTER_CLEANUP) request.file_to_remove = std::string(text);
}

// The members, then as many of the directives as can be read.
ClientRequest ReadMembersAndDirectives(Kind kind, Reader& reader, absl::string_view group = "") {
  ClientRequest request = {.kind = kind, .group = std::string(group)};
  reader.Array([&] {
    request.members.push_back({std::string(reader.String())});
    request.members.back().rank = reader.Unsigned(4);
  });
  if (!reader.ok()) return {};
  reader.Array([&] { ReadDirective(reader, request); });
  request.may_collect |= !reader.ok();
  return request;
}

// From libpmix 5 on, the members come before the directives.
ClientRequest ReadDestruct(Reader& reader) {
  const absl::string_view group = reader.Field().String();
  if (!reader.ok()) return {};
  Reader without_members = reader;
  ClientRequest request = ReadMembersAndDirectives(Kind::kDestruct, reader, group);
  if (reader.ok() && reader.rest().empty()) return request;
  request = {.kind = Kind::kDestruct, .group = std::string(group)};
  without_members.Array([&] { ReadDirective(without_members, request); });
  return request;
}

void AppendBigEndian(uint32_t number, std::string& bytes) {
  for (int shift = 24; shift >= 0; shift -= 8) bytes += static_cast<char>(number >> shift);
}

void AppendSigned(int32_t number, Encoding encoding, std::string& bytes) {
  if (encoding == Encoding::kFixed) return AppendBigEndian(number, bytes);
  uint32_t bits = number < 0 ? ~static_cast<uint32_t>(number) * 2 + 1 : number * 2U;
  for (; bits >= 0x80; bits >>= 7) bytes += static_cast<char>(bits | 0x80);
  bytes += static_cast<char>(bits);
}

std::string Message(uint32_t tag, absl::string_view body) {
  std::string bytes(kTagOffset, '\0');
  AppendBigEndian(tag, bytes);
  AppendBigEndian(body.size(), bytes);
  bytes.resize(kHeaderBytes);
  return bytes.append(body.data(), body.size());
}

}  // namespace

Greeting ReadGreeting(absl::string_view bytes, absl::string_view job_namespace) {
  if (bytes.size() < kHeaderBytes) return {Greeting::Kind::kIncomplete};
  uint32_t length = 0;
  std::memcpy(&length, &bytes[kLengthOffset], sizeof length);
  if (length > kMaxGreetingBytes - kHeaderBytes) return {};
  if (bytes.size() < kHeaderBytes + length) return {Greeting::Kind::kIncomplete};

  Greeting greeting = {Greeting::Kind::kRank, kHeaderBytes + length};
  Reader reader(bytes.substr(kHeaderBytes, length), Encoding::kFixed);
  reader.UpToZero();  // The security module, then its credential.
  reader.Bytes(reader.BigEndian(4));
  greeting.after_credential = reader.rest();
  reader.Require(reader.BigEndian(1) == kSimpleClient);
  reader.Require(reader.UpToZero() == job_namespace);
  greeting.rank = reader.BigEndian(4);
  reader.UpToZero();  // The client's version.
  if (!reader.ok()) return {};
  const absl::string_view encoding = reader.UpToZero();
  if (!reader.ok() || encoding == "v20") greeting.kind = Greeting::Kind::kTooOld;
  if (encoding == "v21" || encoding == "v3") greeting.encoding = Encoding::kFixed;
  return greeting;
}

std::string WithCredential(const Greeting& greeting, uid_t user, gid_t group) {
  std::string bytes(kHeaderBytes, '\0');
  bytes.append("native").push_back('\0');
  AppendBigEndian(sizeof user + sizeof group, bytes);
  bytes.append(reinterpret_cast<const char*>(&user), sizeof user);
  bytes.append(reinterpret_cast<const char*>(&group), sizeof group);
  bytes.append(greeting.after_credential.data(), greeting.after_credential.size());
  const uint32_t length = bytes.size() - kHeaderBytes;
  std::memcpy(&bytes[kLengthOffset], &length, sizeof length);
  return bytes;
}

size_t MessageBytes(absl::string_view message) {
  return kHeaderBytes + Reader(message.substr(kLengthOffset), Encoding::kFixed).BigEndian(4);
}

uint32_t TagOf(absl::string_view message) {
  return Reader(message.substr(kTagOffset), Encoding::kFixed).BigEndian(4);
}

ClientRequest ReadRequest(absl::string_view message, Encoding encoding) {
  Reader reader(message.substr(kHeaderBytes), encoding);
  switch (reader.Field().BigEndian(1)) {
    case kCommit:
      return {Kind::kCommit};
    case kFinalize:
      return {Kind::kFinalize};
    case kGet: {
      Member owner = {std::string(reader.Field().String())};
      owner.rank = reader.Field().Unsigned(4);
      if (!reader.ok()) return {};
      return {.kind = Kind::kGet, .members = {std::move(owner)}};
    }
    case kJobControl:
      return ReadMembersAndDirectives(Kind::kJobControl, reader);
    case kFence:
      return ReadMembersAndDirectives(Kind::kFence, reader);
    case kConnect:
      return ReadMembersAndDirectives(Kind::kConnect, reader);
    case kDisconnect:
      return ReadMembersAndDirectives(Kind::kDisconnect, reader);
    case kConstruct: {
      const absl::string_view group = reader.Field().String();
      return ReadMembersAndDirectives(Kind::kConstruct, reader, group);
    }
    case kDestruct:
      return ReadDestruct(reader);
    default:
      return {};
  }
}

// A commit has the values for the node first, if there are any, behind their scope.
void ShareLocalValues(std::string& commit, Encoding encoding) {
  Reader reader(absl::string_view(commit).substr(kHeaderBytes), encoding);
  reader.Field().BigEndian(1);
  if (reader.Field().BigEndian(1) != PMIX_LOCAL) return;
  commit[commit.size() - reader.rest().size() - 1] = PMIX_GLOBAL;
}

std::string StatusReply(uint32_t tag, int32_t status, Encoding encoding) {
  std::string body;
  AppendSigned(1, encoding, body);
  AppendSigned(status, encoding, body);
  return Message(tag, body);
}

std::string FinalizeRequest(uint32_t tag, Encoding encoding) {
  std::string body;
  AppendSigned(1, encoding, body);
  return Message(tag, body + static_cast<char>(kFinalize));
}

}  // namespace wireup::pmi
