// Takes the input as a packet, as a --network option, and as a datagram from a host that has been
// asked a question and lacks the cluster's key.

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <optional>

#include "drivers/guard/asker.h"
#include "drivers/guard/flow.h"
#include "drivers/guard/options.h"

namespace wireup::guard {
namespace {

void Hear(proto::Message message) {
  FromProto(message.has_forget() ? message.forget() : message.question().flow());
  Asker asker(
      {.send = [&](const Route&, const proto::Message& sent) { message.set_nonce(sent.nonce()); },
       .verify = [](const std::string&,
                    const Asker::Verified& done) { done(absl::UnknownError("another key")); }});
  proto::Message request;
  request.mutable_question();
  asker.Ask({}, request, [](const absl::StatusOr<proto::Message>& reply) {
    if (reply.ok()) std::abort();
  });
  for (int i = 0; i < 2; ++i) asker.OnReply({}, message);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const absl::string_view input(reinterpret_cast<const char*>(data), size);
  const std::optional<Flow> flow = ParsePacket(input);
  if (flow && FromProto(ToProto(*flow)) != flow) std::abort();
  const absl::StatusOr<Openings> openings = ParseNetwork(input, {.allow_open = false});
  if (openings.ok() && openings->all) std::abort();
  if (const std::optional<proto::Message> message = Decode(input)) Hear(*message);
  return 0;
}

}  // namespace wireup::guard
