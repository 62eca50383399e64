// All that the libraries read from a server: replies in both syntaxes, and the process mapping.

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "pmi2/client/clique.h"
#include "pmi2/client/message.h"

namespace wireup::pmi::client {
namespace {

void Require(bool condition) {
  if (!condition) std::abort();
}

void ReadMapping(std::string_view text) {
  constexpr int kSize = 37;
  constexpr int kRank = 11;
  std::array<int, kSize> ranks = {};
  if (const auto count = CliqueFromMapping(text, kRank, kSize, ranks)) {
    Require(*count <= kSize && std::count(ranks.begin(), ranks.begin() + *count, kRank) == 1);
  }
  CliqueFromList(text, kRank, ranks);
}

void ReadReplies(Syntax syntax, std::string_view input) {
  Reply reply;
  for (ptrdiff_t size = 0; (size = reply.Parse(syntax, input)) > 0; input.remove_prefix(size)) {
    Require(size <= std::ssize(input) && reply.Find("cmd").has_value());
    Require(reply.ok() || !reply.error().empty() || reply.Find("errmsg") || reply.Find("msg"));
    Require(!reply.IsTrue("found") || reply.Find("found")->size() == 4);
    ReadMapping(reply.Find("value").value_or(""));
    // However a reply is split, its first part asks for more.
    Require(reply.Parse(syntax, input.substr(0, size - 1)) == Reply::kIncomplete);
    Require(reply.Parse(syntax, input.substr(0, size / 2)) == Reply::kIncomplete);
  }
}

// A request has the form of a reply, so what is written must read back the same.
void RoundTrip(Request request, std::string_view value) {
  if (!request.Add("value", value).ok()) return;
  Text bytes;
  request.Serialize(/*tag=*/0, bytes);
  Reply reply;
  const ptrdiff_t size = reply.Parse(request.syntax(), bytes.view());
  if (bytes.size() > kMaxMessageBytes) return;
  Require(size == static_cast<ptrdiff_t>(bytes.size()));
  Text read;
  read.Append(reply.Find("value").value_or("absent"));
  if (request.syntax() == Syntax::kLine) RestoreStandIns(read.bytes());
  Require(read.view() == value);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  ReadReplies(Syntax::kLine, input);
  ReadReplies(Syntax::kFrame, input);
  RoundTrip(Request::Line("put", "put_result"), input);
  RoundTrip(Request::Frame("kvs-put"), input);
  return 0;
}

}  // namespace wireup::pmi::client
