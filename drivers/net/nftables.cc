#include "drivers/net/nftables.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <libmnl/libmnl.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netlink.h>
#include <nftables/libnftables.h>
#include <sys/socket.h>

#include <array>
#include <memory>
#include <mutex>

#include "absl/strings/str_split.h"
#include "common/status.h"
#include "common/unique_fd.h"
#include "drivers/net/detached.h"

namespace wireup::net {
namespace {

struct Library {
  decltype(&nft_ctx_new) ctx_new;
  decltype(&nft_ctx_free) ctx_free;
  decltype(&nft_ctx_set_dry_run) set_dry_run;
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
      Bind(handle, "nft_ctx_set_dry_run", library.set_dry_run) &&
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

absl::StatusOr<std::string> Run(const std::string& script, bool dry_run) {
  static const auto* const loaded = new absl::StatusOr<Library>(LoadLibrary());
  RETURN_IF_ERROR(loaded->status());
  const Library& library = **loaded;

  // The library ends the process if it cannot open this socket.
  if (!UniqueFd(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER)).valid()) {
    return ErrnoError("nftables is not available");
  }

  // Its contexts share global tables.
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  const std::unique_ptr<nft_ctx, decltype(library.ctx_free)> context(
      library.ctx_new(NFT_CTX_DEFAULT), library.ctx_free);
  if (context == nullptr || library.buffer_output(context.get()) != 0 ||
      library.buffer_error(context.get()) != 0) {
    return absl::ResourceExhaustedError("nftables: cannot make a context");
  }
  library.set_dry_run(context.get(), dry_run);
  if (library.run(context.get(), script.c_str()) != 0) {
    return absl::FailedPreconditionError(
        absl::StrCat("nftables: ", FirstError(library.get_error(context.get()))));
  }
  return library.get_output(context.get());
}

}  // namespace

absl::Status ApplyNftables(const std::string& script) { return Run(script, false).status(); }

absl::Status CheckNftables(const std::string& script) { return Run(script, true).status(); }

// The library would close its socket before it returns, and that is where the kernel waits.
absl::Status DeleteNftablesTable(absl::string_view family, absl::string_view name) {
  if ((family != "ip" && family != "inet") || name.size() >= NFT_TABLE_MAXNAMELEN) {
    return absl::InvalidArgumentError(absl::StrCat("nftables: bad table ", family, " ", name));
  }
  alignas(nlmsghdr) std::array<char, 1024> buffer = {};
  size_t size = 0;
  const auto start = [&](uint16_t type, uint16_t flags, uint8_t protocols) {
    nlmsghdr* message = mnl_nlmsg_put_header(buffer.data() + size);
    message->nlmsg_type = type;
    message->nlmsg_flags = NLM_F_REQUEST | flags;
    *static_cast<nfgenmsg*>(mnl_nlmsg_put_extra_header(message, sizeof(nfgenmsg))) = {
        .nfgen_family = protocols, .res_id = htons(NFNL_SUBSYS_NFTABLES)};
    return message;
  };
  size += start(NFNL_MSG_BATCH_BEGIN, 0, NFPROTO_UNSPEC)->nlmsg_len;
  nlmsghdr* request = start(NFNL_SUBSYS_NFTABLES << 8 | NFT_MSG_DELTABLE, NLM_F_ACK,
                            family == "ip" ? NFPROTO_IPV4 : NFPROTO_INET);
  mnl_attr_put_strz(request, NFTA_TABLE_NAME, std::string(name).c_str());
  size += request->nlmsg_len;
  size += start(NFNL_MSG_BATCH_END, 0, NFPROTO_UNSPEC)->nlmsg_len;

  // The answer is there by the time that send returns.
  UniqueFd kernel(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER));
  if (!kernel.valid() || send(kernel.get(), buffer.data(), size, 0) < 0) {
    return ErrnoError("nftables is not available");
  }
  const ssize_t received = recv(kernel.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
  if ((received < 0 || mnl_cb_run(buffer.data(), received, 0, 0, nullptr, nullptr) < 0) &&
      errno != ENOENT) {
    return ErrnoError("nftables: cannot delete table ", name);
  }
  RunDetached([kernel = std::move(kernel)]() mutable { kernel.reset(); });
  return absl::OkStatus();
}

absl::StatusOr<std::string> ListNftablesChains() { return Run("list chains", false); }

absl::StatusOr<std::vector<std::string>> ListNftablesTables(absl::string_view family) {
  ASSIGN_OR_RETURN(const std::string listing, Run(absl::StrCat("list tables ", family), false));
  const std::string prefix = absl::StrCat("table ", family, " ");
  std::vector<std::string> names;
  for (absl::string_view line : absl::StrSplit(listing, '\n')) {
    if (absl::ConsumePrefix(&line, prefix)) names.emplace_back(line);
  }
  return names;
}

}  // namespace wireup::net
