#include "pmi2/io/greeting.h"

#include <sys/random.h>
#include <sys/socket.h>

#include "common/status.h"
#include "pmi2/core/network.h"

namespace wireup::pmi {
namespace {

std::string Greeting(absl::string_view key, LinkSide from) {
  std::string greeting = "WIREUP";
  greeting += static_cast<char>(kProtocolVersion >> 8);
  greeting += static_cast<char>(kProtocolVersion);
  std::string whole(key);
  whole.resize(kLinkKeyBytes);
  constexpr size_t kHalf = kLinkKeyBytes / 2;
  return greeting + whole.substr(from == LinkSide::kDialler ? 0 : kHalf, kHalf);
}

}  // namespace

absl::StatusOr<std::string> NewLinkKey() {
  std::string key(kLinkKeyBytes, '\0');
  if (getentropy(key.data(), key.size()) != 0) return ErrnoError("getentropy");
  return key;
}

void SendLinkGreeting(int fd, absl::string_view key, LinkSide from) {
  const std::string greeting = Greeting(key, from);
  send(fd, greeting.data(), greeting.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
}

bool IsLinkGreeting(absl::string_view bytes, absl::string_view key, LinkSide from) {
  const std::string expected = Greeting(key, from);
  unsigned char difference = 0;
  for (size_t i = 0; i < kLinkGreetingBytes; ++i) difference |= bytes[i] ^ expected[i];
  return difference == 0;
}

}  // namespace wireup::pmi
