#include "drivers/guard/flow.h"

#include <gtest/gtest.h>

#include <string>

#include "absl/strings/escaping.h"

namespace wireup::guard {
namespace {

constexpr char kPorts[] = "03e89c40";  // From 1000 to 40000.

std::string Ipv4(const std::string& fragment = "0000", const std::string& protocol = "06") {
  return absl::HexStringToBytes("460000290000" + fragment + "40" + protocol +
                                "00000a0000010a00000201010101" + kPorts);
}

std::string Ipv6(const std::string& next = "11", const std::string& headers = "") {
  const std::string network = "fd0000000000000000000000000000";
  return absl::HexStringToBytes("600000000015" + next + "40" + network + "01" + network + "02" +
                                headers + kPorts);
}

Flow FlowOf(uint8_t protocol, const char* from, const char* to) {
  return {protocol, {*net::IpAddress::Parse(from), 1000}, {*net::IpAddress::Parse(to), 40000}};
}

TEST(FlowTest, FindsThePortsBehindOptionsAndExtensionHeaders) {
  EXPECT_EQ(ParsePacket(Ipv4()), FlowOf(IPPROTO_TCP, "10.0.0.1", "10.0.0.2"));
  EXPECT_EQ(ParsePacket(Ipv4("2000", "11")), FlowOf(IPPROTO_UDP, "10.0.0.1", "10.0.0.2"));
  const Flow ipv6 = FlowOf(IPPROTO_UDP, "fd00::1", "fd00::2");
  EXPECT_EQ(ParsePacket(Ipv6()), ipv6);
  EXPECT_EQ(ParsePacket(Ipv6("00", "2c000104000000001100000100000007")), ipv6);
}

TEST(FlowTest, APacketWithoutPortsHasNone) {
  EXPECT_FALSE(ParsePacket(Ipv4("0001")));
  EXPECT_FALSE(ParsePacket(Ipv4("0000", "01")));
  EXPECT_FALSE(ParsePacket(Ipv6("2c", "1100000800000007")));
  for (std::string packet : {Ipv4(), Ipv6()}) {
    while (!packet.empty()) {
      packet.pop_back();
      EXPECT_FALSE(ParsePacket(packet)) << packet.size();
    }
  }
}

TEST(FlowTest, TravelsWholeAndOnlyIfItIsOne) {
  const Flow flow = FlowOf(IPPROTO_TCP, "fd00::1", "fd00::2");
  proto::Flow sent = ToProto(flow);
  EXPECT_EQ(FromProto(sent), flow);
  sent.set_source_port(65536 + 1000);
  EXPECT_FALSE(FromProto(sent));
  sent = ToProto(flow);
  sent.set_source("four");
  EXPECT_FALSE(FromProto(sent));
}

}  // namespace
}  // namespace wireup::guard
