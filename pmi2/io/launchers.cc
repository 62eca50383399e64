#include "pmi2/io/launchers.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/file.h"
#include "common/spawn.h"
#include "common/status.h"
#include "pmi2/core/network.h"
#include "pmi2/io/sockets.h"

namespace wireup::pmi {
namespace {

// Reads one message and not a byte more.
absl::StatusOr<proto::Message> ReadOneMessage(int fd) {
  uint32_t length = 0;
  const auto receive = [fd](void* bytes, size_t size) {
    return TEMP_FAILURE_RETRY(recv(fd, bytes, size, MSG_WAITALL)) == static_cast<ssize_t>(size);
  };
  if (receive(&length, sizeof length) && le32toh(length) <= kMaxMessageBytes) {
    std::string bytes(le32toh(length), '\0');
    proto::Message message;
    if (receive(bytes.data(), bytes.size()) && message.ParseFromString(bytes)) return message;
  }
  return absl::UnavailableError("the job that spawned this one does not answer");
}

bool IsProgram(const std::string& path) {
  struct stat info = {};
  return stat(path.c_str(), &info) == 0 && S_ISREG(info.st_mode) && access(path.c_str(), X_OK) == 0;
}

}  // namespace

absl::StatusOr<Launcher> StartLauncher(LauncherCommand command,
                                       const std::vector<std::string>& nodes) {
  ASSIGN_OR_RETURN(auto link, SocketPair());
  const UniqueFd input(memfd_create("wireup-nodes", MFD_CLOEXEC));
  if (!input.valid()) return ErrnoError("memfd_create");
  RETURN_IF_ERROR(WriteAll(input.get(), absl::StrJoin(nodes, "\n") + "\n"));
  lseek(input.get(), 0, SEEK_SET);

  const std::string assignment = absl::StrCat(kSpawnerLinkVariable, "=");
  std::erase_if(command.environment,
                [&](const std::string& entry) { return absl::StartsWith(entry, assignment); });
  command.environment.push_back(absl::StrCat(assignment, link.second.get()));

  const int far_end = link.second.get();
  ASSIGN_OR_RETURN(const pid_t pid,
                   Spawn({command.path, command.arguments, command.environment},
                         {.descriptors = {{input.get(), STDIN_FILENO}, {far_end, far_end}}}));
  return Launcher{pid, std::move(link.first)};
}

absl::StatusOr<Adoption> AwaitAdoption() {
  const char* text = std::getenv(kSpawnerLinkVariable);
  int fd = -1;
  if (text == nullptr || !absl::SimpleAtoi(text, &fd) || fcntl(fd, F_SETFD, FD_CLOEXEC) != 0) {
    return absl::InvalidArgumentError(absl::StrCat(kSpawnerLinkVariable, " names no descriptor"));
  }
  ASSIGN_OR_RETURN(proto::Message message, ReadOneMessage(fd));
  return Adoption{UniqueFd(fd), std::move(*message.mutable_adopt())};
}

absl::StatusOr<std::string> PrepareCommand(const proto::Spawn::Command& command,
                                           const std::string& search_path) {
  std::error_code ignored;
  const std::filesystem::path origin = std::filesystem::current_path(ignored);
  if (!command.directory().empty() && chdir(command.directory().c_str()) != 0) {
    return ErrnoError("cannot change to ", command.directory());
  }
  const std::filesystem::path here = std::filesystem::current_path(ignored);

  // MPI leaves the order open. This one finds whatever mpiexec would.
  const std::string& program = command.argv(0);
  std::vector<std::string> folders = absl::StrSplit(command.search_path(), ':', absl::SkipEmpty());
  if (!absl::StrContains(program, '/')) {
    for (const absl::string_view folder : absl::StrSplit(search_path, ':', absl::SkipEmpty())) {
      folders.emplace_back(folder);
    }
  }
  folders.insert(folders.end(), {here, origin});
  for (const std::string& folder : folders) {
    for (const std::filesystem::path& base : {here, origin}) {
      std::string path = base / folder / program;
      if (IsProgram(path)) return path;
    }
  }
  return absl::NotFoundError(absl::StrCat("cannot find the program ", program));
}

}  // namespace wireup::pmi
