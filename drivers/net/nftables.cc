#include "drivers/net/nftables.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <nftables/libnftables.h>
#include <sys/socket.h>

#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/file.h"
#include "common/mutex.h"
#include "common/status.h"
#include "drivers/net/detached.h"

namespace wireup::net {
namespace {

struct Library {
  decltype(&nft_ctx_new) ctx_new;
  decltype(&nft_ctx_free) ctx_free;
  decltype(&nft_ctx_output_set_flags) set_output_flags;
  decltype(&nft_ctx_buffer_output) buffer_output;
  decltype(&nft_ctx_buffer_error) buffer_error;
  decltype(&nft_ctx_get_output_buffer) get_output;
  decltype(&nft_ctx_get_error_buffer) get_error;
  decltype(&nft_run_cmd_from_buffer) run;
};

template <typename Function>
bool Bind(void* handle, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(handle, name));
  return function != nullptr;
}

absl::StatusOr<Library> LoadLibrary() {
  void* handle = dlopen("libnftables.so.1", RTLD_LAZY | RTLD_LOCAL);
  Library library{};
  if (handle != nullptr && Bind(handle, "nft_ctx_new", library.ctx_new) &&
      Bind(handle, "nft_ctx_free", library.ctx_free) &&
      Bind(handle, "nft_ctx_output_set_flags", library.set_output_flags) &&
      Bind(handle, "nft_ctx_buffer_output", library.buffer_output) &&
      Bind(handle, "nft_ctx_buffer_error", library.buffer_error) &&
      Bind(handle, "nft_ctx_get_output_buffer", library.get_output) &&
      Bind(handle, "nft_ctx_get_error_buffer", library.get_error) &&
      Bind(handle, "nft_run_cmd_from_buffer", library.run)) {
    return library;
  }
  return absl::FailedPreconditionError(absl::StrCat("cannot load libnftables: ", dlerror()));
}

// The library's first complaint and the line that it is about, without the row of carets.
std::string FirstError(absl::string_view errors) {
  const std::vector<absl::string_view> lines = absl::StrSplit(errors, '\n', absl::SkipWhitespace());
  if (lines.empty()) return "failed without a message";
  if (lines.size() == 1) return std::string(lines[0]);
  return absl::StrCat(lines[0], ", in: ", absl::StripAsciiWhitespace(lines[1]).substr(0, 200));
}

// This process's netfilter sockets that have sent nothing yet.
std::set<int> UnusedSockets() {
  std::set<int> found;
  for (const auto& name : ListDirectory("/proc/self/fd").value_or(std::vector<std::string>())) {
    int fd = 0;
    int protocol = 0;
    sockaddr_nl address = {};
    socklen_t address_size = sizeof(address);
    socklen_t protocol_size = sizeof(protocol);
    if (absl::SimpleAtoi(name, &fd) &&
        getsockname(fd, reinterpret_cast<sockaddr*>(&address), &address_size) == 0 &&
        address.nl_family == AF_NETLINK && address.nl_pid == 0 &&
        getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &protocol_size) == 0 &&
        protocol == NETLINK_NETFILTER) {
      found.insert(fd);
    }
  }
  return found;
}

// The library has no call that takes a socket. So `owner` replaces the one that it has just opened.
absl::Status LendSocket(int owner, const std::set<int>& earlier) {
  std::set<int> opened = UnusedSockets();
  for (const int fd : earlier) opened.erase(fd);
  if (opened.size() == 1 && dup3(owner, *opened.begin(), O_CLOEXEC) >= 0) return absl::OkStatus();
  return absl::InternalError("nftables: cannot find the library's socket");
}

absl::StatusOr<std::string> Run(const std::string& script, int owner, unsigned output_flags) {
  static const auto* const loaded = new absl::StatusOr<Library>(LoadLibrary());
  RETURN_IF_ERROR(loaded->status());
  const Library& library = **loaded;

  // Its contexts share global tables.
  static Mutex mutex;
  const MutexLock lock(mutex);
  // The library ends the process if it cannot open this socket.
  RETURN_IF_ERROR(
      WithContext(OpenNetlink(NETLINK_NETFILTER).status(), "nftables is not available"));
  const std::set<int> earlier = owner == kNoOwner ? std::set<int>() : UnusedSockets();
  const std::unique_ptr<nft_ctx, decltype(library.ctx_free)> context(
      library.ctx_new(NFT_CTX_DEFAULT), library.ctx_free);
  if (context == nullptr || library.buffer_output(context.get()) != 0 ||
      library.buffer_error(context.get()) != 0) {
    return absl::ResourceExhaustedError("nftables: cannot make a context");
  }
  if (owner != kNoOwner) RETURN_IF_ERROR(LendSocket(owner, earlier));
  library.set_output_flags(context.get(), output_flags);
  if (library.run(context.get(), script.c_str()) != 0) {
    return absl::FailedPreconditionError(
        absl::StrCat("nftables: ", FirstError(library.get_error(context.get()))));
  }
  return library.get_output(context.get());
}

}  // namespace

absl::Status ApplyNftables(const std::string& script, int owner) {
  return Run(script, owner, /*output_flags=*/0).status();
}

absl::StatusOr<std::string> ListNftables(const std::string& what) {
  return Run("list " + what, kNoOwner, NFT_CTX_OUTPUT_TERSE);
}

absl::StatusOr<std::string> ListNftablesAsJson(const std::string& what) {
  return Run("list " + what, kNoOwner, NFT_CTX_OUTPUT_JSON | NFT_CTX_OUTPUT_TERSE);
}

nlmsghdr* AddNftablesMessage(NetlinkRequest& request, uint8_t type, uint16_t flags, uint8_t family,
                             const char* table) {
  static_assert(+NFTA_TABLE_NAME == NFTA_RULE_TABLE &&
                +NFTA_TABLE_NAME == NFTA_SET_ELEM_LIST_TABLE);
  nlmsghdr* message = request.AddNetfilter(NFNL_SUBSYS_NFTABLES << 8 | type, flags, family);
  mnl_attr_put_strz(message, NFTA_TABLE_NAME, table);
  return message;
}

absl::Status CommitNftables(int socket, absl::FunctionRef<void(NetlinkRequest&)> fill) {
  NetlinkRequest request;
  request.AddNetfilter(NFNL_MSG_BATCH_BEGIN, 0, NFPROTO_UNSPEC, NFNL_SUBSYS_NFTABLES);
  fill(request);
  request.AddNetfilter(NFNL_MSG_BATCH_END, 0, NFPROTO_UNSPEC, NFNL_SUBSYS_NFTABLES);
  return request.Exchange(socket);
}

absl::Status DeleteNftablesTable(uint8_t family, const std::string& name, int owner) {
  ASSIGN_OR_RETURN(UniqueFd own, OpenNetlink(NETLINK_NETFILTER));
  const absl::Status status =
      CommitNftables(owner == kNoOwner ? own.get() : owner, [&](NetlinkRequest& request) {
        AddNftablesMessage(request, NFT_MSG_DELTABLE, 0, family, name.c_str());
      });
  CloseDetached(std::move(own));
  return absl::IsNotFound(status) ? absl::OkStatus()
                                  : WithContext(status, "cannot delete table ", name);
}

bool HasNftablesTable(uint8_t family, const std::string& name, int owner) {
  NetlinkRequest request;
  AddNftablesMessage(request, NFT_MSG_GETTABLE, 0, family, name.c_str());
  return request.Exchange(owner).ok();
}

}  // namespace wireup::net
