#include "drivers/net/nftables.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <endian.h>
#include <libmnl/libmnl.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netlink.h>
#include <nftables/libnftables.h>
#include <sys/socket.h>

#include <array>
#include <memory>
#include <utility>

#include "absl/strings/str_split.h"
#include "common/mutex.h"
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

// Makes a `context` if it is null.
absl::StatusOr<std::string> Run(const std::string& script, bool dry_run,
                                std::shared_ptr<nft_ctx>& context) {
  static const auto* const loaded = new absl::StatusOr<Library>(LoadLibrary());
  RETURN_IF_ERROR(loaded->status());
  const Library& library = **loaded;

  // Its contexts share global tables.
  static Mutex mutex;
  // Destroyed after `lock`, because freeing takes the mutex.
  std::shared_ptr<nft_ctx> made;
  const MutexLock lock(mutex);
  if (context == nullptr) {
    // The library ends the process if it cannot open this socket.
    if (!UniqueFd(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER)).valid()) {
      return ErrnoError("nftables is not available");
    }
    made.reset(library.ctx_new(NFT_CTX_DEFAULT), [&library](nft_ctx* unused) {
      const MutexLock lock(mutex);
      if (unused != nullptr) library.ctx_free(unused);
    });
    if (made == nullptr || library.buffer_output(made.get()) != 0 ||
        library.buffer_error(made.get()) != 0) {
      return absl::ResourceExhaustedError("nftables: cannot make a context");
    }
    context = made;
  }
  library.set_dry_run(context.get(), dry_run);
  if (library.run(context.get(), script.c_str()) != 0) {
    return absl::FailedPreconditionError(
        absl::StrCat("nftables: ", FirstError(library.get_error(context.get()))));
  }
  return library.get_output(context.get());
}

absl::StatusOr<std::string> Run(const std::string& script, bool dry_run) {
  std::shared_ptr<nft_ctx> context;
  return Run(script, dry_run, context);
}

// Requests that go straight to the kernel. Loading the library takes milliseconds, and it would
// make us wait while it closes its socket.
class Requests {
 public:
  nlmsghdr* Add(uint16_t type, uint16_t flags, uint8_t family) {
    if (last_ != nullptr) size_ += last_->nlmsg_len;
    last_ = mnl_nlmsg_put_header(buffer_.data() + size_);
    last_->nlmsg_type = type;
    last_->nlmsg_flags = NLM_F_REQUEST | flags;
    *static_cast<nfgenmsg*>(mnl_nlmsg_put_extra_header(last_, sizeof(nfgenmsg))) = {
        .nfgen_family = family, .res_id = htons(NFNL_SUBSYS_NFTABLES)};
    return last_;
  }

  // `attribute` is the one that names the table in a request of this `type`.
  absl::Status AddForTable(uint8_t type, uint16_t flags, uint16_t attribute,
                           absl::string_view family, absl::string_view name) {
    if ((family != "ip" && family != "inet") || name.size() >= NFT_TABLE_MAXNAMELEN) {
      return absl::InvalidArgumentError(absl::StrCat("nftables: bad table ", family, " ", name));
    }
    mnl_attr_put_strz(
        Add(NFNL_SUBSYS_NFTABLES << 8 | type, flags, family == "ip" ? NFPROTO_IPV4 : NFPROTO_INET),
        attribute, std::string(name).c_str());
    return absl::OkStatus();
  }

  // Adds to the last request. `text` is a short name.
  void AddText(uint16_t attribute, const char* text) { mnl_attr_put_strz(last_, attribute, text); }

  // Returns the type of the first answer, which is there by the time that send returns.
  absl::StatusOr<uint16_t> Send() {
    UniqueFd kernel(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER));
    if (!kernel.valid() || send(kernel.get(), buffer_.data(), size_ + last_->nlmsg_len, 0) < 0 ||
        recv(kernel.get(), buffer_.data(), buffer_.size(), MSG_DONTWAIT) < 0) {
      return ErrnoError("nftables is not available");
    }
    CloseDetached(std::move(kernel));
    const int error = -static_cast<const nlmsgerr*>(mnl_nlmsg_get_payload(answer()))->error;
    if (answer()->nlmsg_type != NLMSG_ERROR || error == 0 || error == ENOENT) {
      return answer()->nlmsg_type;
    }
    return absl::ErrnoToStatus(error, "nftables");
  }

  // After Send.
  const nlmsghdr* answer() const { return reinterpret_cast<const nlmsghdr*>(buffer_.data()); }

 private:
  alignas(nlmsghdr) std::array<char, 1024> buffer_ = {};
  size_t size_ = 0;  // Of the requests before `last_`.
  nlmsghdr* last_ = nullptr;
};

}  // namespace

absl::Status ApplyNftables(const std::string& script) { return Run(script, false).status(); }

absl::Status NftablesSession::Apply(const std::string& script) {
  if (!worker_) worker_.emplace(absl::InfiniteDuration(), [this] { std::exchange(next_, {})(); });
  next_ = std::packaged_task<absl::Status()>([&] {
    absl::Status status = Run(script, false, context_).status();
    // The library's cache would keep what the failed script declared.
    if (!status.ok()) context_.reset();
    return status;
  });
  std::future<absl::Status> result = next_.get_future();
  worker_->RunWithin(absl::ZeroDuration());
  return result.get();
}

absl::Status CheckNftables(const std::string& script) { return Run(script, true).status(); }

absl::Status DeleteNftablesTable(absl::string_view family, absl::string_view name) {
  Requests requests;
  requests.Add(NFNL_MSG_BATCH_BEGIN, 0, NFPROTO_UNSPEC);
  RETURN_IF_ERROR(requests.AddForTable(NFT_MSG_DELTABLE, NLM_F_ACK, NFTA_TABLE_NAME, family, name));
  requests.Add(NFNL_MSG_BATCH_END, 0, NFPROTO_UNSPEC);
  return WithContext(requests.Send().status(), "cannot delete table ", name);
}

absl::StatusOr<bool> NftablesTableHasRules(absl::string_view family, absl::string_view name,
                                           const char* chain) {
  Requests requests;
  RETURN_IF_ERROR(requests.AddForTable(NFT_MSG_GETRULE, NLM_F_DUMP, NFTA_RULE_TABLE, family, name));
  if (chain != nullptr) requests.AddText(NFTA_RULE_CHAIN, chain);
  ASSIGN_OR_RETURN(const uint16_t answer, requests.Send());
  return answer == (NFNL_SUBSYS_NFTABLES << 8 | NFT_MSG_NEWRULE);
}

absl::StatusOr<uint64_t> NftablesTableHandle(absl::string_view family, absl::string_view name) {
  Requests requests;
  RETURN_IF_ERROR(requests.AddForTable(NFT_MSG_GETTABLE, 0, NFTA_TABLE_NAME, family, name));
  ASSIGN_OR_RETURN(const uint16_t answer, requests.Send());
  uint64_t handle = 0;
  const auto find = [](const nlattr* attribute, void* result) {
    if (mnl_attr_get_type(attribute) != NFTA_TABLE_HANDLE) return MNL_CB_OK;
    *static_cast<uint64_t*>(result) = be64toh(mnl_attr_get_u64(attribute));
    return MNL_CB_STOP;
  };
  if (answer != NLMSG_ERROR) mnl_attr_parse(requests.answer(), sizeof(nfgenmsg), find, &handle);
  return handle;
}

absl::StatusOr<std::string> ListNftables(const std::string& what) {
  return Run("list " + what, false);
}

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
