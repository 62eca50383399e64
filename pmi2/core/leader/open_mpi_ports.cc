#include "pmi2/core/leader/open_mpi_ports.h"

#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace wireup::pmi {
namespace {

// Jenkins's one-at-a-time hash.
uint32_t Hash(absl::string_view text) {
  uint32_t hash = 0;
  for (const char letter : text) {
    hash = (hash + letter) * 1025;
    hash ^= hash >> 6;
  }
  hash *= 9;
  return (hash ^ (hash >> 11)) * 32769;
}

std::string ClientsKey(const std::string& port) { return port + ":connect"; }

}  // namespace

bool PortKey::IsOf(absl::string_view name) const {
  constexpr uint32_t kUnusedByVersion4 = 0x8000;
  const uint32_t family = Hash(name.substr(0, name.rfind('@')));
  return (job | kUnusedByVersion4) == (Hash(name) | kUnusedByVersion4) ||
         job >> 16 == ((family >> 16) ^ (family & 0xffff));
}

std::optional<PortKey> FindPortKey(const proto::pmix::Request& request) {
  absl::string_view key;
  if (request.publish().names_size() == 1) key = request.publish().names(0).key();
  if (request.lookup().keys_size() == 1) key = request.lookup().keys(0);
  const std::vector<absl::string_view> parts = absl::StrSplit(key, absl::MaxSplits(':', 2));
  if (parts.size() != 3) return std::nullopt;
  const std::pair<absl::string_view, absl::string_view> process =
      absl::StrSplit(parts[0], absl::MaxSplits('.', 1));
  const absl::string_view purpose = parts[2];
  uint32_t job = 0;
  uint32_t number = 0;
  if (!absl::SimpleAtoi(process.first, &job) || !absl::SimpleAtoi(process.second, &number) ||
      !absl::SimpleAtoi(parts[1], &number) ||
      !(purpose == "connect" || purpose == "accept" || absl::StrContains(purpose, ":send:") ||
        absl::StrContains(purpose, ":recv:"))) {
    return std::nullopt;
  }
  return PortKey{absl::StrCat(parts[0], ":", parts[1]), job, std::string(purpose)};
}

void PortQueues::OnQuestion(LinkId from, const proto::Question& question) {
  proto::pmix::Request request;
  request.ParseFromString(question.pmix());
  const PortKey key = FindPortKey(request).value_or(PortKey());
  if (request.has_publish() && key.purpose == "connect") {
    return queues_[key.port].push_back({from, question});
  }
  const auto queue = queues_.find(key.port);
  if (queue != queues_.end() && key.purpose == "accept") queue->second.front().has_looked_up = true;
  requests_.OnQuestion(from, question);
}

// The server publishes before it looks up, so once it has the client's key, the client has its key.
void PortQueues::Advance() {
  for (auto& [port, queue] : queues_) {
    if (!queue.empty() && queue.front().has_looked_up && !requests_.Publishes(ClientsKey(port))) {
      queue.pop_front();
    }
    if (!queue.empty() && !std::exchange(queue.front().admitted, true)) {
      requests_.OnQuestion(queue.front().link, queue.front().publish);
    }
  }
  std::erase_if(queues_, [](const auto& entry) { return entry.second.empty(); });
}

void PortQueues::OnLinkGone(LinkId link) {
  requests_.DropLookups(link);
  for (auto& [port, queue] : queues_) {
    if (queue.front().link == link) requests_.Remove(ClientsKey(port));
    queue.remove_if([link](const Client& client) { return client.link == link; });
  }
  Advance();
}

}  // namespace wireup::pmi
