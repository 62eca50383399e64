#include "drivers/job_firewall/syn.h"

#include <gtest/gtest.h>

#include <string>

#include "absl/strings/escaping.h"

namespace wireup::job_firewall {
namespace {

// From port 1000 to port 40000, with an urgent pointer of 7 and one byte of data.
std::string Segment(const std::string& flags = "02", const std::string& rest = "00000007") {
  return "03e89c40000000010000000050" + flags + "ffff" + rest + "78";
}

std::string Ipv4(const std::string& segment) {
  return absl::HexStringToBytes("4500002900000000400600000a0000010a000002" + segment);
}

std::string Ipv6(const std::string& segment) {
  const std::string network = "fd0000000000000000000000000000";
  return absl::HexStringToBytes("6000000000150640" + network + "01" + network + "02" + segment);
}

TEST(SynTest, AVerdictReplacesAnyTagAndHasARightChecksum) {
  const Syn ipv4 = Syn::Parse(Ipv4(Segment())).value();
  EXPECT_FALSE(ipv4.is_ipv6());
  EXPECT_EQ(ipv4.destination_port(), 40000);
  EXPECT_EQ(ipv4.WithVerdict(false), Ipv4(Segment("0a", "83ad0000")));
  EXPECT_EQ(ipv4.WithVerdict(true), Ipv4(Segment("0a", "03ad8000")));

  const Syn ipv6 = Syn::Parse(Ipv6(Segment())).value();
  EXPECT_TRUE(ipv6.is_ipv6());
  EXPECT_EQ(ipv6.destination_port(), 40000);
  EXPECT_EQ(ipv6.WithVerdict(true), Ipv6(Segment("0a", "1dab8000")));
}

TEST(SynTest, OnlyAWholeSynWithNoVerdictIsTaken) {
  for (const auto packet_of : {Ipv4, Ipv6}) {
    for (const char* flags : {"00", "0a", "12"}) {
      EXPECT_FALSE(Syn::Parse(packet_of(Segment(flags)))) << flags;
    }
    for (std::string packet = packet_of(Segment()); !packet.empty();) {
      packet.pop_back();
      EXPECT_FALSE(Syn::Parse(packet)) << packet.size();
    }
  }
}

}  // namespace
}  // namespace wireup::job_firewall
