#include "drivers/net/nftables.h"

#include <dlfcn.h>
#include <linux/netlink.h>
#include <nftables/libnftables.h>
#include <sys/socket.h>

#include <memory>
#include <mutex>

#include "absl/strings/str_split.h"
#include "common/status.h"
#include "common/unique_fd.h"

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

absl::Status DeleteNftablesTable(absl::string_view family, absl::string_view name) {
  const std::string table = absl::StrCat(" table ", family, " ", name, "\n");
  return ApplyNftables(absl::StrCat("add", table, "delete", table));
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
