#include "slurm_plugins/wireupctl/plugin_search.h"

#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/file.h"
#include "slurm_plugins/wireupctl/plugin_file.h"

namespace wireup::wireupctl {
namespace {

constexpr char kUsualSlurmDirectories[] =
    "{/usr/lib/*/slurm-wlm,/usr/lib64/slurm,/usr/local/lib/slurm}";

std::string FileName(absl::string_view type) {
  return absl::StrReplaceAll(type, {{"/", "_"}}) + ".so";
}

// Empty if `path` does not exist.
std::string Resolve(const std::string& path) { return ResolvePath(path).value_or(""); }

bool IsOurs(const std::string& path) {
  return ReadPluginIdentity(path).value_or(PluginIdentity{}).is_ours;
}

}  // namespace

Installation Installation::Find() {
  const std::string prefix = ParentDirectory(ParentDirectory(Resolve("/proc/self/exe")));
  Installation installation = {
      .our_directory = absl::StrCat(absl::StripSuffix(prefix, "/"), "/lib/slurm-wireup")};
  glob_t found = {};
  if (glob(kUsualSlurmDirectories, GLOB_BRACE | GLOB_ONLYDIR, nullptr, &found) == 0) {
    installation.slurm_directory = found.gl_pathv[0];
  }
  globfree(&found);
  return installation;
}

std::optional<std::string> ClosedToUsers(const std::string& path) {
  for (std::string part = Resolve(path); part.size() > 1; part = ParentDirectory(part)) {
    struct stat info = {};
    if (stat(part.c_str(), &info) != 0) continue;
    if ((info.st_mode & (S_ISDIR(info.st_mode) ? S_IXOTH : S_IROTH)) == 0) return part;
  }
  return std::nullopt;
}

PluginSearch::PluginSearch(const SlurmConf& conf, Installation installation)
    : installation_(std::move(installation)) {
  const std::string listed = conf.Value("PluginDir");
  directories_ = absl::StrSplit(listed.empty() ? installation_.slurm_directory : listed, ':',
                                absl::SkipEmpty());
  // Every Slurm program needs its auth plugin, which therefore has its version.
  const std::string auth = conf.Value("AuthType");
  auth_file_name_ =
      FileName(absl::StrCat("auth/", auth.empty() ? "munge" : absl::StripPrefix(auth, "auth/")));
  for (const std::string& directory : directories_) {
    if (const auto stock = ReadPluginIdentity(directory + "/" + auth_file_name_); stock.ok()) {
      slurm_version_ = stock->slurm_version;
      break;
    }
  }
}

void PluginSearch::DescribeSlurm(Findings& findings) const {
  if (slurm_version_.has_value()) {
    findings.Ok("Slurm " + VersionText(*slurm_version_));
  } else {
    findings.Fault(
        absl::StrCat("PluginDir must hold Slurm's own plugins too, and has no ", auth_file_name_),
        PluginDirLine(installation_.our_directory));
  }
  for (const std::string& directory : directories_) {
    if (!Resolve(directory).empty()) continue;
    findings.Fault(absl::StrCat("PluginDir lists ", directory, ", which does not exist"),
                   PluginDirLine(installation_.our_directory));
  }
}

std::string PluginSearch::SlurmLibraryPath() const {
  constexpr char kName[] = "/libslurmfull.so";
  for (const std::string& directory : directories_) {
    if (access((directory + kName).c_str(), F_OK) == 0) return directory + kName;
  }
  return installation_.slurm_directory + kName;
}

SearchResult PluginSearch::Search(absl::string_view type) const {
  return Search(type, installation_.our_directory);
}

std::optional<std::string> PluginSearch::DescribePmix(Findings& findings) const {
  constexpr char kType[] = "mpi/pmix";
  findings.Heading(kType);
  const SearchResult result = Search(kType, installation_.our_directory + "/pmix");
  if (!result.ours_loads) {
    findings.Note("for srun --mpi=pmix, " + result.outcome);
    findings.Note("to change that: " + result.fix);
    return std::nullopt;
  }
  findings.Ok(result.outcome);
  return ParentDirectory(ParentDirectory(Resolve(result.path))) + "/mpi_pmi2.so";
}

SearchResult PluginSearch::Search(absl::string_view type, const std::string& our_directory) const {
  const std::string name = "/" + FileName(type);
  std::string chosen;
  std::optional<Obstacle> obstacle;
  for (const std::string& directory : directories_) {
    const std::string path = directory + name;
    if (access(path.c_str(), F_OK) != 0 && errno == ENOENT) continue;
    std::optional<Obstacle> here = ObstacleTo(path);
    if (!here.has_value()) {
      chosen = path;
      break;
    }
    if (!obstacle.has_value()) obstacle = std::move(here);
  }
  if (IsOurs(chosen))
    return {.ours_loads = true, .path = chosen, .outcome = "Slurm will load Wireup's: " + chosen};

  if (!obstacle.has_value()) {
    const auto later = std::ranges::find_if(
        directories_, [&](const std::string& directory) { return IsOurs(directory + name); });
    if (later != directories_.end()) {
      obstacle = {*later + " comes too late in PluginDir", PluginDirLine(*later)};
    } else if (IsOurs(our_directory + name)) {
      obstacle = {"PluginDir lacks " + our_directory, PluginDirLine(our_directory)};
    } else {
      obstacle = {"Wireup's is neither in PluginDir nor in " + our_directory,
                  "install Wireup's plugins, and put their directory first in PluginDir"};
    }
  }
  const std::string instead =
      chosen.empty() ? "Slurm will find no such plugin" : "Slurm will fall back to " + chosen;
  return {.outcome = absl::StrCat(instead, ": ", obstacle->reason), .fix = obstacle->fix};
}

std::optional<PluginSearch::Obstacle> PluginSearch::ObstacleTo(const std::string& path) const {
  const absl::StatusOr<PluginIdentity> plugin = ReadPluginIdentity(path);
  if (!plugin.ok()) {
    return Obstacle{absl::StrCat(path, ": ", plugin.status().message()), "install it again"};
  }
  if (slurm_version_.has_value() && plugin->slurm_version != *slurm_version_) {
    const std::string wanted = VersionText(*slurm_version_);
    return Obstacle{absl::StrCat(path, " was built for Slurm ", VersionText(plugin->slurm_version),
                                 ", not ", wanted),
                    "install a Wireup that was built for Slurm " + wanted};
  }
  if (!plugin->is_ours) return std::nullopt;
  const std::string code =
      plugin->core.empty() ? path : absl::StrCat(ParentDirectory(Resolve(path)), "/", plugin->core);
  if (Resolve(code).empty()) return Obstacle{code + " is missing", "install it again"};
  for (const std::string& file : {path, code}) {
    if (const std::optional<std::string> closed = ClosedToUsers(file)) {
      return Obstacle{absl::StrCat("srun and slurmctld do not run as root, and cannot read ", file),
                      "chmod o+rX " + *closed};
    }
  }
  if (const absl::Status libraries = CheckLibraries(code); !libraries.ok()) {
    return Obstacle{absl::StrCat(code, " does not load: ", libraries.message()),
                    "install the libraries that this lists as not found: ldd " + code};
  }
  return std::nullopt;
}

std::string PluginSearch::PluginDirLine(const std::string& first) const {
  std::vector<std::string> line = {first};
  for (const std::string& directory : directories_) {
    const std::string resolved = Resolve(directory);
    if (!resolved.empty() && resolved != Resolve(first)) line.push_back(directory);
  }
  if (!slurm_version_.has_value()) {
    const std::string& slurm = installation_.slurm_directory;
    line.push_back(slurm.empty() ? "SLURM_PLUGIN_DIRECTORY" : slurm);
  }
  return "PluginDir=" + absl::StrJoin(line, ":");
}

}  // namespace wireup::wireupctl
