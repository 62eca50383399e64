#include "drivers/guard/flow.h"

#include <string>

#include "common/pack.h"

namespace wireup::guard {
namespace {

// Each of the next two leaves `reader` at the transport header, and returns its protocol.

uint8_t ReadIpv4(PackReader& reader, size_t header_bytes, absl::string_view& addresses) {
  reader.Raw(5);
  if ((reader.U16() & 0x1fff) != 0) reader.Fail("a later fragment");
  reader.U8();
  const uint8_t protocol = reader.U8();
  reader.U16();
  addresses = reader.Raw(2 * sizeof(in_addr));
  if (header_bytes < reader.offset()) reader.Fail("a short header");
  reader.Raw(header_bytes - reader.offset());
  return protocol;
}

uint8_t ReadIpv6(PackReader& reader, absl::string_view& addresses) {
  reader.Raw(5);
  uint8_t next = reader.U8();
  reader.U8();
  addresses = reader.Raw(2 * sizeof(in6_addr));
  while (reader.ok() && (next == IPPROTO_HOPOPTS || next == IPPROTO_ROUTING ||
                         next == IPPROTO_FRAGMENT || next == IPPROTO_DSTOPTS)) {
    const bool is_fragment = next == IPPROTO_FRAGMENT;
    next = reader.U8();
    const size_t more_bytes = size_t{8} * reader.U8();
    if (reader.U16() >> 3 != 0 && is_fragment) reader.Fail("a later fragment");
    reader.Raw(is_fragment ? 4 : 4 + more_bytes);
  }
  return next;
}

std::optional<Flow> MakeFlow(uint32_t protocol, absl::string_view source, uint32_t source_port,
                             absl::string_view destination, uint32_t destination_port) {
  const auto from = net::IpAddress::FromBytes(source);
  if ((protocol != IPPROTO_TCP && protocol != IPPROTO_UDP) || !from ||
      source.size() != destination.size() || (source_port | destination_port) > UINT16_MAX) {
    return std::nullopt;
  }
  return Flow{static_cast<uint8_t>(protocol),
              {*from, static_cast<uint16_t>(source_port)},
              {*net::IpAddress::FromBytes(destination), static_cast<uint16_t>(destination_port)}};
}

}  // namespace

std::optional<Flow> ParsePacket(absl::string_view packet) {
  PackReader reader(packet);
  const uint8_t first = reader.U8();
  if (first >> 4 != 4 && first >> 4 != 6) return std::nullopt;
  absl::string_view addresses;
  const uint8_t protocol = first >> 4 == 4 ? ReadIpv4(reader, size_t{4} * (first & 15), addresses)
                                           : ReadIpv6(reader, addresses);
  const uint16_t source_port = reader.U16();
  const uint16_t destination_port = reader.U16();
  if (!reader.ok()) return std::nullopt;
  const size_t half = addresses.size() / 2;
  return MakeFlow(protocol, addresses.substr(0, half), source_port, addresses.substr(half),
                  destination_port);
}

proto::Flow ToProto(const Flow& flow) {
  proto::Flow result;
  result.set_protocol(flow.protocol);
  result.set_source(std::string(flow.source.address.bytes()));
  result.set_source_port(flow.source.port);
  result.set_destination(std::string(flow.destination.address.bytes()));
  result.set_destination_port(flow.destination.port);
  return result;
}

std::optional<Flow> FromProto(const proto::Flow& flow) {
  return MakeFlow(flow.protocol(), flow.source(), flow.source_port(), flow.destination(),
                  flow.destination_port());
}

}  // namespace wireup::guard
