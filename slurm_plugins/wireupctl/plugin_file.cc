#include "slurm_plugins/wireupctl/plugin_file.h"

#include <dlfcn.h>
#include <gelf.h>

#include <cstring>
#include <memory>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "common/file.h"
#include "common/status.h"

namespace wireup::wireupctl {
namespace {

constexpr size_t kMaxPluginBytes = size_t{256} << 20;

absl::string_view BytesOf(Elf* elf, const GElf_Sym& symbol) {
  Elf_Scn* section = elf_getscn(elf, symbol.st_shndx);
  GElf_Shdr header = {};
  if (section == nullptr || gelf_getshdr(section, &header) == nullptr) return {};
  const Elf_Data* data = elf_rawdata(section, nullptr);
  const uint64_t offset = symbol.st_value - header.sh_addr;
  if (data == nullptr || data->d_buf == nullptr || offset > data->d_size) return {};
  return absl::string_view(static_cast<const char*>(data->d_buf), data->d_size)
      .substr(offset, symbol.st_size);
}

// The value of an exported constant. Empty if there is none.
absl::string_view FindConstant(Elf* elf, absl::string_view name) {
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    GElf_Shdr header = {};
    if (gelf_getshdr(section, &header) == nullptr || header.sh_type != SHT_DYNSYM) continue;
    Elf_Data* table = elf_getdata(section, nullptr);
    GElf_Sym symbol = {};
    for (int index = 0; gelf_getsym(table, index, &symbol) != nullptr; ++index) {
      const char* found = elf_strptr(elf, header.sh_link, symbol.st_name);
      if (found != nullptr && name == found) return BytesOf(elf, symbol);
    }
  }
  return {};
}

}  // namespace

absl::StatusOr<PluginIdentity> ParsePluginIdentity(std::string file_bytes) {
  elf_version(EV_CURRENT);
  const std::unique_ptr<Elf, int (*)(Elf*)> elf(elf_memory(file_bytes.data(), file_bytes.size()),
                                                elf_end);
  const absl::string_view name = FindConstant(elf.get(), "plugin_name");
  const absl::string_view version = FindConstant(elf.get(), "plugin_version");
  PluginIdentity identity = {.is_ours = absl::StartsWith(name, "Wireup")};
  if (name.empty() || version.size() != sizeof(identity.slurm_version)) {
    return absl::DataLossError("it is damaged, or no Slurm plugin");
  }
  std::memcpy(&identity.slurm_version, version.data(), version.size());
  const absl::string_view core = FindConstant(elf.get(), "wireup_core");
  identity.core = std::string(core.substr(0, core.find('\0')));
  return identity;
}

absl::StatusOr<PluginIdentity> ReadPluginIdentity(const std::string& path) {
  ASSIGN_OR_RETURN(std::string bytes, ReadFile(path, kMaxPluginBytes));
  return ParsePluginIdentity(std::move(bytes));
}

absl::Status CheckLibraries(const std::string& path) {
  if (void* handle = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL); handle != nullptr) {
    dlclose(handle);
    return absl::OkStatus();
  }
  // Symbols are bound once every library has been found, and Slurm's own are missing here.
  const absl::string_view problem = dlerror();
  if (absl::StrContains(problem, "undefined symbol")) return absl::OkStatus();
  return absl::FailedPreconditionError(problem);
}

std::string VersionText(uint32_t slurm_version) {
  return absl::StrFormat("%d.%02d.%d", slurm_version >> 16 & 0xff, slurm_version >> 8 & 0xff,
                         slurm_version & 0xff);
}

}  // namespace wireup::wireupctl
