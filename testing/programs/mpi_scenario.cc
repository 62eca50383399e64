// Does one of the things that an MPI program may ask of its launcher. See kUsage.

#include <dlfcn.h>
#include <mpi.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "testing/programs/mpi_support.h"

namespace wireup::programs {
namespace {

constexpr char kUsage[] = R"(usage: mpi_scenario MODE
  abort RANK CODE   RANK calls MPI_Abort while the others pause, and then wait in a barrier
  exit RANK CODE    the same with a plain exit
  publish           rank 0 publishes a name, all look it up, rank 0 withdraws it
  connect           the two halves of the world meet through a published port
  sessions          makes a communicator of a session's world; "no sessions" before MPI 4
  library           counts the ranks, and prints which MPI library was loaded
  place             prints how many ranks share its node and NUMA node, and the job's programs
  interrupted       dies of SIGINT
  hold              prints "ready" once all have started, and waits to be killed
  outlive RANK...   each RANK dies of SIGKILL in its turn, or waits to be killed if it is negative;
                    the others shrink the world, and print the sum of their ranks
  spawn COMMAND     MPI_Comm_spawn; parents and children then check a collective
  spawn_multiple COMMAND [+ COMMAND]...
COMMAND is COUNT [INFO=VALUE]... [-- ARGUMENT...], and starts this program again unless
program=PATH names another. A spawn that is refused prints "spawn failed" and exits with 3.
)";

constexpr int kSpawnRefused = 3;
constexpr char kService[] = "wireup-scenario";

using Words = std::vector<char*>;

void Require(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "rank %d: it is not true that %s\n", RankIn(MPI_COMM_WORLD), what);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

int Number(const char* word) { return static_cast<int>(std::strtol(word, nullptr, 10)); }

// Proves that parents and children can talk, and parts them.
void CheckAndDisconnect(MPI_Comm others) {
  const int one = 1;
  int counted = 0;
  int expected = 0;
  MPI_Allreduce(&one, &counted, 1, MPI_INT, MPI_SUM, others);
  MPI_Comm_remote_size(others, &expected);
  Require(counted == expected, "every rank on the other side answered");
  MPI_Comm_disconnect(&others);
}

void RunChild(MPI_Comm parents, const Words& arguments) {
  std::string listed;
  for (const char* argument : arguments) listed.append("[").append(argument).append("]");
  std::printf("child rank=%d size=%d node=%s appnum=%d cwd=%s args=%s\n", RankIn(MPI_COMM_WORLD),
              SizeOf(MPI_COMM_WORLD), NodeName().c_str(), WorldAttribute(MPI_APPNUM),
              std::filesystem::current_path().c_str(), listed.c_str());
  CheckAndDisconnect(parents);
}

// The parallel arrays that MPI_Comm_spawn_multiple takes.
struct Commands {
  std::string self = std::filesystem::read_symlink("/proc/self/exe");
  std::vector<char*> programs;
  std::vector<int> counts;
  std::vector<MPI_Info> infos;
  std::vector<Words> arguments;  // Each ends with a null pointer.
};

void ParseCommands(const Words& words, Commands& commands) {
  enum class Next : char { kCount, kInfo, kArgument } next = Next::kCount;
  for (char* word : words) {
    const std::string_view text = word;
    const size_t equals = text.find('=');
    if (text == "+") {
      next = Next::kCount;
    } else if (next == Next::kCount) {
      commands.programs.push_back(commands.self.data());
      commands.counts.push_back(Number(word));
      MPI_Info_create(&commands.infos.emplace_back());
      commands.arguments.push_back({nullptr});
      next = Next::kInfo;
    } else if (next == Next::kArgument) {
      commands.arguments.back().insert(commands.arguments.back().end() - 1, word);
    } else if (text == "--") {
      next = Next::kArgument;
    } else if (text.starts_with("program=")) {
      commands.programs.back() = word + equals + 1;
    } else {
      Require(equals != std::string_view::npos, "each info is KEY=VALUE");
      MPI_Info_set(commands.infos.back(), std::string(word, equals).c_str(), word + equals + 1);
    }
  }
}

int Spawn(const Words& words, bool multiple) {
  Commands commands;
  ParseCommands(words, commands);
  std::vector<char**> arguments;
  arguments.reserve(commands.arguments.size());
  for (Words& list : commands.arguments) arguments.push_back(list.data());

  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Comm children = MPI_COMM_NULL;
  const int result =
      multiple
          ? MPI_Comm_spawn_multiple(static_cast<int>(arguments.size()), commands.programs.data(),
                                    arguments.data(), commands.counts.data(), commands.infos.data(),
                                    0, MPI_COMM_WORLD, &children, MPI_ERRCODES_IGNORE)
          : MPI_Comm_spawn(commands.programs[0], arguments[0], commands.counts[0],
                           commands.infos[0], 0, MPI_COMM_WORLD, &children, MPI_ERRCODES_IGNORE);
  for (MPI_Info& info : commands.infos) MPI_Info_free(&info);
  if (result != MPI_SUCCESS) {
    std::printf("spawn failed\n");
    return kSpawnRefused;
  }
  int count = 0;
  MPI_Comm_remote_size(children, &count);
  CheckAndDisconnect(children);
  std::printf("parent rank=%d children=%d\n", RankIn(MPI_COMM_WORLD), count);
  return 0;
}

void Publish() {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
  const char port[] = "tag#0$port#1234$";
  const auto publish = [&] { return MPI_Publish_name(kService, MPI_INFO_NULL, port); };
  char found[MPI_MAX_PORT_NAME] = {};
  const auto look_up = [&] { return MPI_Lookup_name(kService, MPI_INFO_NULL, found); };
  const int rank = RankIn(MPI_COMM_WORLD);

  if (rank == 0) {
    Require(publish() == MPI_SUCCESS, "a name can be published");
    Require(publish() != MPI_SUCCESS, "publishing it again is refused");
  }
  MPI_Barrier(MPI_COMM_WORLD);
  Require(look_up() == MPI_SUCCESS && std::string_view(found) == port, "the name gives its port");
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) {
    Require(MPI_Unpublish_name(kService, MPI_INFO_NULL, port) == MPI_SUCCESS,
            "the name can be withdrawn");
  }
  MPI_Barrier(MPI_COMM_WORLD);
  Require(look_up() != MPI_SUCCESS, "a withdrawn name is gone");
  std::printf("publish rank=%d ok\n", rank);
}

void Connect() {
  const int rank = RankIn(MPI_COMM_WORLD);
  const bool accepts = rank < SizeOf(MPI_COMM_WORLD) / 2;
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, accepts ? 0 : 1, rank, &half);
  char port[MPI_MAX_PORT_NAME] = {};
  if (rank == 0) {
    MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Publish_name(kService, MPI_INFO_NULL, port);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Comm others = MPI_COMM_NULL;
  if (accepts) {
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, half, &others);
  } else {
    MPI_Lookup_name(kService, MPI_INFO_NULL, port);
    MPI_Comm_connect(port, MPI_INFO_NULL, 0, half, &others);
  }
  CheckAndDisconnect(others);
  MPI_Comm_free(&half);
  std::printf("connect rank=%d ok\n", rank);
}

void Sessions() {
#ifdef MPI_SESSION_NULL
  MPI_Session session = MPI_SESSION_NULL;
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Comm world = MPI_COMM_NULL;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
  MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
  MPI_Comm_create_from_group(group, kService, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &world);
  int counted = 1;
  MPI_Allreduce(MPI_IN_PLACE, &counted, 1, MPI_INT, MPI_SUM, world);
  std::printf("sessions rank=%d counted=%d\n", RankIn(world), counted);
  MPI_Comm_free(&world);
  MPI_Group_free(&group);
  MPI_Session_finalize(&session);
#else
  std::printf("no sessions\n");
#endif
}

void PrintLibrary() {
  char text[MPI_MAX_LIBRARY_VERSION_STRING] = {};
  int size = 0;
  MPI_Get_library_version(text, &size);
  const std::string_view line = text;
  int counted = 1;
  MPI_Allreduce(MPI_IN_PLACE, &counted, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  const char* name = "MPICH";
  if (line.starts_with("Open")) name = "Open MPI";
  if (line.starts_with("MVAPICH")) name = "MVAPICH";
  if (line.starts_with("Intel")) name = "Intel MPI";
  std::printf("%s %c rank=%d counted=%d node=%s\n", name, text[line.find_first_of("0123456789")],
              RankIn(MPI_COMM_WORLD), counted, NodeName().c_str());
}

void PrintPlace() {
  const auto sharing = [](int type) {
    MPI_Comm group = MPI_COMM_NULL;
    MPI_Comm_split_type(MPI_COMM_WORLD, type, 0, MPI_INFO_NULL, &group);
    if (group == MPI_COMM_NULL) return 0;
    int counted = 1;
    MPI_Allreduce(MPI_IN_PLACE, &counted, 1, MPI_INT, MPI_SUM, group);
    return counted;
  };
  std::printf("rank=%d node=%d", RankIn(MPI_COMM_WORLD), sharing(MPI_COMM_TYPE_SHARED));
#ifdef OPEN_MPI
  std::printf(" numa=%d", sharing(OMPI_COMM_TYPE_NUMA));
#endif
  for (const char* key : {"ompi_num_apps", "ompi_np", "ompi_first_rank"}) {
    char value[64] = {};
    int found = 0;
    MPI_Info_get(MPI_INFO_ENV, key, sizeof value - 1, value, &found);
    std::printf(" [%s]", value);
  }
  std::printf("\n");
}

void Interrupted() {
  std::signal(SIGINT, SIG_DFL);
  std::raise(SIGINT);
}

void WaitToBeKilled() {
  std::puts("ready");
  std::fflush(stdout);
  while (true) pause();
}

void Hold() {
  MPI_Barrier(MPI_COMM_WORLD);
  WaitToBeKilled();
}

// The program may be linked against an Open MPI that lacks these calls.
template <typename... Arguments>
int CallExtension(const char* name, Arguments... arguments) {
  void* function = dlsym(RTLD_DEFAULT, name);
  Require(function != nullptr, "the library is fault-tolerant");
  return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
}

void Outlive(const Words& victims) {
  const int rank = RankIn(MPI_COMM_WORLD);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Comm living = MPI_COMM_WORLD;
  int sum = 0;
  for (const char* word : victims) {
    const int victim = Number(word);
    int agreed = 1;
    CallExtension("MPIX_Comm_agree", living, &agreed);
    if (rank == victim) std::raise(SIGKILL);
    if (rank == -victim) WaitToBeKilled();
    // Only the launcher can tell a rank that waits for the victim, and has never spoken to it.
    const int status = MPI_Recv(&sum, 1, MPI_INT, MPI_ANY_SOURCE, 0, living, MPI_STATUS_IGNORE);
    char text[MPI_MAX_ERROR_STRING] = {};
    int size = 0;
    MPI_Error_string(status, text, &size);
    Require(std::string_view(text).starts_with("MPI_ERR_PROC_FAILED"), "the loss is reported");
    const int before = SizeOf(living);
    Require(CallExtension("MPIX_Comm_shrink", living, &living) == MPI_SUCCESS, "it can shrink");
    Require(SizeOf(living) < before, "the world has shrunk");
    Require(MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, living) == MPI_SUCCESS, "it can add");
  }
  std::printf("rank=%d size=%d sum=%d\n", rank, SizeOf(living), sum);
}

int Run(Words words) {
  MPI_Comm parents = MPI_COMM_NULL;
  MPI_Comm_get_parent(&parents);
  if (parents != MPI_COMM_NULL) {
    RunChild(parents, words);
    return 0;
  }

  const std::string_view mode = words.empty() ? "" : words.front();
  if (!words.empty()) words.erase(words.begin());
  if ((mode == "abort" || mode == "exit") && words.size() == 2) {
    if (RankIn(MPI_COMM_WORLD) == Number(words[0])) {
      if (mode == "exit") std::_Exit(Number(words[1]));
      MPI_Abort(MPI_COMM_WORLD, Number(words[1]));
    }
    // A rank that called the dead one at once could fail first, and be the one that is named.
    sleep(5);
    MPI_Barrier(MPI_COMM_WORLD);
    return 0;
  }
  const std::pair<std::string_view, void (*)()> plain_modes[] = {
      {"publish", Publish},   {"connect", Connect},
      {"sessions", Sessions}, {"library", PrintLibrary},
      {"place", PrintPlace},  {"interrupted", Interrupted},
      {"hold", Hold}};
  for (const auto& [name, run] : plain_modes) {
    if (mode != name || !words.empty()) continue;
    run();
    return 0;
  }
  if (mode == "outlive" && !words.empty()) {
    Outlive(words);
    return 0;
  }
  if ((mode == "spawn" || mode == "spawn_multiple") && !words.empty()) {
    return Spawn(words, mode == "spawn_multiple");
  }
  std::fputs(kUsage, stderr);
  return 2;
}

}  // namespace
}  // namespace wireup::programs

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const int status = wireup::programs::Run({argv + 1, argv + argc});
  std::fflush(stdout);
  wireup::programs::LetTransportSettle();
  MPI_Finalize();
  return status;
}
