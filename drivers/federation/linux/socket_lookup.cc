#include "drivers/federation/linux/socket_lookup.h"

#include <arpa/inet.h>
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstddef>
#include <cstring>
#include <vector>

#include "common/status.h"

namespace wireup::federation {
namespace {

// BPF_TCX_INGRESS and TCX_NEXT, which Debian 12's headers lack.
constexpr uint32_t kTcxIngress = 46;
constexpr int32_t kTcxNext = -1;

// Registers that calls preserve. A call takes registers 1 to 5, and gives register 0.
constexpr uint8_t kPacket = BPF_REG_6;
constexpr uint8_t kPortsOffset = BPF_REG_7;
constexpr uint8_t kSocket = BPF_REG_8;

// Where the copy of the headers lies, below the frame pointer.
constexpr int kCopy = -static_cast<int>(sizeof(ip6_hdr) + sizeof(ip6_frag));

// A straight program, whose only branches give up on the packet or skip a few instructions.
class Program {
 public:
  void Set(uint8_t to, int32_t value) { Compute(BPF_MOV, to, value); }
  void Compute(uint8_t operation, uint8_t to, int32_t value) {
    Add(BPF_ALU64 | operation | BPF_K, to, 0, 0, value);
  }
  void Move(uint8_t to, uint8_t from) { Add(BPF_ALU64 | BPF_MOV | BPF_X, to, from, 0, 0); }
  void FromBigEndian(uint8_t value) { Add(BPF_ALU | BPF_END | BPF_TO_BE, value, 0, 0, 16); }
  void Call(bpf_func_id helper) { Add(BPF_JMP | BPF_CALL, 0, 0, 0, helper); }

  void ReadEthernetType(uint8_t to) {
    Add(BPF_LDX | BPF_MEM | BPF_W, to, kPacket, offsetof(__sk_buff, protocol), 0);
  }
  void ReadCopy(uint8_t size, uint8_t to, int offset) {
    Add(BPF_LDX | BPF_MEM | size, to, BPF_REG_10, kCopy + offset, 0);
  }
  void PointAtCopy(uint8_t to, int offset) {
    Move(to, BPF_REG_10);
    Compute(BPF_ADD, to, kCopy + offset);
  }
  // Register 2 says where in the packet, counted from its IP header.
  void CopyFromPacket(int offset_in_copy, int bytes) {
    Move(BPF_REG_1, kPacket);
    PointAtCopy(BPF_REG_3, offset_in_copy);
    Set(BPF_REG_4, bytes);
    Set(BPF_REG_5, BPF_HDR_START_NET);
    Call(BPF_FUNC_skb_load_bytes_relative);
    GiveUpIf(BPF_JNE, BPF_REG_0, 0);
  }

  // Returns the jump, for Land().
  size_t JumpIf(uint8_t comparison, uint8_t left, int32_t right) {
    Add(BPF_JMP | comparison | BPF_K, left, 0, 0, right);
    return code_.size() - 1;
  }
  void Land(size_t jump) { code_[jump].off = static_cast<int16_t>(code_.size() - jump - 1); }
  void GiveUpIf(uint8_t comparison, uint8_t left, int32_t right) {
    jumps_to_end_.push_back(JumpIf(comparison, left, right));
  }

  std::vector<bpf_insn> Finish() {
    for (const size_t jump : jumps_to_end_) Land(jump);
    Set(BPF_REG_0, kTcxNext);
    Add(BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
    return code_;
  }

 private:
  void Add(int code, uint8_t to, uint8_t from, int offset, int32_t value) {
    code_.push_back({static_cast<uint8_t>(code), to, from, static_cast<int16_t>(offset), value});
  }

  std::vector<bpf_insn> code_;
  std::vector<size_t> jumps_to_end_;
};

// Both give up unless the packet is a datagram or its first fragment, and set kPortsOffset.
void FindIpv4Ports(Program& program) {
  program.ReadCopy(BPF_B, BPF_REG_0, offsetof(iphdr, protocol));
  program.GiveUpIf(BPF_JNE, BPF_REG_0, IPPROTO_UDP);
  program.ReadCopy(BPF_H, BPF_REG_0, offsetof(iphdr, frag_off));
  program.GiveUpIf(BPF_JSET, BPF_REG_0, htons(IP_OFFMASK));
  program.ReadCopy(BPF_B, kPortsOffset, 0);  // Its low bits count the header's words.
  program.Compute(BPF_AND, kPortsOffset, 0xf);
  program.Compute(BPF_MUL, kPortsOffset, 4);
}

void FindIpv6Ports(Program& program) {
  program.Set(kPortsOffset, sizeof(ip6_hdr));
  program.ReadCopy(BPF_B, BPF_REG_0, offsetof(ip6_hdr, ip6_nxt));
  const size_t whole = program.JumpIf(BPF_JNE, BPF_REG_0, IPPROTO_FRAGMENT);
  program.ReadCopy(BPF_H, BPF_REG_0, sizeof(ip6_hdr) + offsetof(ip6_frag, ip6f_offlg));
  program.GiveUpIf(BPF_JSET, BPF_REG_0, IP6F_OFF_MASK);
  program.ReadCopy(BPF_B, BPF_REG_0, sizeof(ip6_hdr) + offsetof(ip6_frag, ip6f_nxt));
  program.Compute(BPF_ADD, kPortsOffset, sizeof(ip6_frag));
  program.Land(whole);
  program.GiveUpIf(BPF_JNE, BPF_REG_0, IPPROTO_UDP);
}

std::vector<bpf_insn> Assemble(bool ipv6, uint16_t first, uint16_t last) {
  const int header_bytes = ipv6 ? sizeof(ip6_hdr) : sizeof(iphdr);
  const int addresses = ipv6 ? offsetof(ip6_hdr, ip6_src) : offsetof(iphdr, saddr);
  constexpr int kPortBytes = sizeof(uint16_t);

  Program program;
  program.Move(kPacket, BPF_REG_1);
  program.ReadEthernetType(BPF_REG_0);
  program.GiveUpIf(BPF_JNE, BPF_REG_0, htons(ipv6 ? ETH_P_IPV6 : ETH_P_IP));
  program.Set(BPF_REG_2, 0);
  program.CopyFromPacket(0, ipv6 ? -kCopy : header_bytes);
  (ipv6 ? FindIpv6Ports : FindIpv4Ports)(program);

  // Both headers end in the two addresses. With the ports after them, they are a bpf_sock_tuple.
  program.Move(BPF_REG_2, kPortsOffset);
  program.CopyFromPacket(header_bytes, 2 * kPortBytes);
  program.ReadCopy(BPF_H, BPF_REG_0, header_bytes + kPortBytes);
  program.FromBigEndian(BPF_REG_0);
  program.GiveUpIf(BPF_JLT, BPF_REG_0, first);
  program.GiveUpIf(BPF_JGT, BPF_REG_0, last);

  program.Move(BPF_REG_1, kPacket);
  program.PointAtCopy(BPF_REG_2, addresses);
  program.Set(BPF_REG_3, header_bytes - addresses + 2 * kPortBytes);
  program.Set(BPF_REG_4, BPF_F_CURRENT_NETNS);
  program.Set(BPF_REG_5, 0);
  program.Call(BPF_FUNC_sk_lookup_udp);
  program.GiveUpIf(BPF_JEQ, BPF_REG_0, 0);

  program.Move(kSocket, BPF_REG_0);
  program.Move(BPF_REG_1, kPacket);
  program.Move(BPF_REG_2, kSocket);
  program.Set(BPF_REG_3, 0);
  program.Call(BPF_FUNC_sk_assign);
  program.Move(BPF_REG_1, kSocket);
  program.Call(BPF_FUNC_sk_release);
  return program.Finish();
}

// The kernel wants every unused byte of `attributes` to be zero.
template <typename Fill>
UniqueFd Bpf(bpf_cmd command, Fill fill) {
  bpf_attr attributes;
  std::memset(&attributes, 0, sizeof(attributes));
  fill(attributes);
  return UniqueFd(static_cast<int>(syscall(SYS_bpf, command, &attributes, sizeof(attributes))));
}

}  // namespace

absl::StatusOr<UniqueFd> LookUpSocketsEarly(const std::string& interface, bool ipv6, uint16_t first,
                                            uint16_t last) {
  const std::vector<bpf_insn> code = Assemble(ipv6, first, last);
  const UniqueFd program = Bpf(BPF_PROG_LOAD, [&](bpf_attr& attributes) {
    attributes.prog_type = BPF_PROG_TYPE_SCHED_CLS;
    attributes.insns = reinterpret_cast<uintptr_t>(code.data());
    attributes.insn_cnt = code.size();
    attributes.license = reinterpret_cast<uintptr_t>("GPL");
    std::strcpy(attributes.prog_name, "wireup_windows");
  });
  if (!program.valid()) return ErrnoError("cannot load a BPF program");
  UniqueFd link = Bpf(BPF_LINK_CREATE, [&](bpf_attr& attributes) {
    attributes.link_create.prog_fd = program.get();
    attributes.link_create.target_ifindex = if_nametoindex(interface.c_str());
    attributes.link_create.attach_type = kTcxIngress;
  });
  if (!link.valid()) return ErrnoError("cannot attach a BPF program to ", interface);
  return link;
}

}  // namespace wireup::federation
