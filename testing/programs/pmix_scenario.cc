// Does one of the things that a libpmix client may ask of its launcher. See kUsage.

#include <pmix.h>
#include <pmix_server.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "testing/programs/pmix_support.h"

namespace wireup::programs {
namespace {

constexpr char kUsage[] = R"(usage: pmix_scenario MODE
  facts           prints what the job is told
  large [SIZE]    exchanges values of 300 kB, or SIZE bytes, in a fence
  small           exchanges values of 1 to 5 bytes under keys of 1 to 5
  race            each rank asks for the next one's value just as that is put, many times
  fetch           reads every rank's value with no fence
  subset          the even ranks fence, the last of them late, while the odd ones leave
  names           publishes, looks up, waits and times out
  group           makes and dissolves a group of all ranks, twice
  group_values    each member of a group reads a value that each gave to it
  probe           asks for a key that the last rank, which leaves, did not put
  wait            the last rank leaves, while the others wait for each other's values
  grow            rank 0 puts 54 MiB, which a get and fences of both kinds carry
  miss            collectives of some ranks, one of which leaves
  timeout         a fence times out, and the next ones work
  mixed           a fence in which only rank 0 gives a timeout
  surroundings    prints rank 0's CPUs, and whether the node is crowded
  interrupted     dies of SIGINT after a fence
  leave RANK HOW  the others fence; HOW is unseen, sudden, finalized, abort or late
  hold            prints "ready" and waits to be killed
  variables       prints those that libpmix's own server would give to a client
)";

pmix_rank_t job_size = 0;

bool IsLast() { return self.rank == job_size - 1; }

std::vector<pmix_proc_t> Ranks(pmix_rank_t first, pmix_rank_t step = 1) {
  std::vector<pmix_proc_t> members;
  for (pmix_rank_t rank = first; rank < job_size; rank += step) members.push_back(Rank(rank));
  return members;
}

void PutOwn(size_t size) { PutAndCommit("value", ValueOf(self.rank, size)); }

void CheckValues(size_t size, pmix_rank_t step = 1) {
  for (pmix_rank_t rank = 0; rank < job_size; rank += step) {
    Require(Get(rank, "value") == ValueOf(rank, size), "each rank's value arrives");
  }
}

void Barrier() { Check(Fence(), "PMIx_Fence"); }

void Collect(const std::vector<pmix_proc_t>& members = {}) {
  Check(Fence(members, {Flag(PMIX_COLLECT_DATA)}), "PMIx_Fence");
}

void Facts() {
  std::string hosts;
  for (pmix_rank_t rank = 0; rank < job_size; ++rank) {
    hosts += (rank == 0 ? "" : ",") + Get(rank, PMIX_HOSTNAME);
  }
  std::printf("appnum=%s universe=%s local_rank=%s local_peers=%s hosts=%s ",
              Get(self.rank, PMIX_APPNUM).c_str(), Get(PMIX_RANK_WILDCARD, PMIX_UNIV_SIZE).c_str(),
              Get(self.rank, PMIX_LOCAL_RANK).c_str(),
              Get(PMIX_RANK_WILDCARD, PMIX_LOCAL_PEERS).c_str(), hosts.c_str());
  Barrier();
}

void Exchange(size_t size) {
  PutOwn(size);
  Collect();
  CheckValues(size);
  Barrier();
}

// Left to itself, libpmix 4's shared store mixes up the ranks' values after one of a certain size.
void Small() {
  for (uint32_t round = 0; round < 25; ++round) {
    const std::string key(1 + round / 5, static_cast<char>('a' + round));
    const auto value_of = [round](pmix_rank_t rank) {
      return ValueOf(100 * round + rank, 1 + round % 5);
    };
    PutAndCommit(key, value_of(self.rank));
    Collect();
    for (pmix_rank_t rank = 0; rank < job_size; ++rank) {
      Require(Get(rank, key) == value_of(rank), "each rank's value arrives");
    }
  }
}

void Race() {
  const pmix_rank_t next = (self.rank + 1) % job_size;
  for (uint32_t round = 0; round < 200; ++round) {
    const std::string key = "round " + std::to_string(round);
    PutAndCommit(key, ValueOf(100 * round + self.rank, 10));
    Require(Get(next, key, {Timeout(50)}) == ValueOf(100 * round + next, 10), "the value arrives");
    Barrier();
  }
}

void Fetch() {
  // The others ask before there is an answer.
  if (self.rank == job_size - 1) usleep(200000);
  PutOwn(2000);
  CheckValues(2000);
  Require(Get(job_size, "value") == "none", "a rank beyond the job has no value");
  Barrier();
}

void Subset() {
  if (self.rank % 2 != 0) return;
  const std::vector<pmix_proc_t> members = Ranks(0, 2);
  if (self.rank == members.back().rank) sleep(1);
  PutOwn(100);
  Collect(members);
  CheckValues(100, 2);
  Collect(members);
}

pmix_status_t Lookup(const char* key, const std::vector<pmix_info_t>& directives) {
  pmix_pdata_t entry = {};
  std::string_view(key).copy(entry.key, PMIX_MAX_KEYLEN);
  const pmix_status_t status = PMIx_Lookup(&entry, 1, directives.data(), directives.size());
  Require(status != PMIX_SUCCESS || (entry.value.type == PMIX_DOUBLE &&
                                     entry.value.data.dval == 2.5 && entry.proc.rank == 0),
          "a name keeps its value, its type and its owner");
  return status;
}

void Names() {
  const double value = 2.5;
  const pmix_persistence_t first_read = PMIX_PERSIST_FIRST_READ;
  const pmix_info_t kept = Info("kept", &value, PMIX_DOUBLE);
  const pmix_info_t once[] = {Info("once", &value, PMIX_DOUBLE),
                              Info(PMIX_PERSISTENCE, &first_read, PMIX_PERSIST)};
  if (self.rank == 0) {
    usleep(200000);
    Check(PMIx_Publish(once, 2), "PMIx_Publish");
    Check(PMIx_Publish(&kept, 1), "PMIx_Publish");
    Require(PMIx_Publish(&kept, 1) == PMIX_ERR_DUPLICATE_KEY, "a second publish is refused");
  }
  Check(Lookup("kept", {Flag(PMIX_WAIT)}), "PMIx_Lookup");
  if (self.rank == job_size - 1) Check(Lookup("once", {}), "PMIx_Lookup");
  Barrier();
  Require(Lookup("once", {}) == PMIX_ERR_NOT_FOUND, "the first read removed the name");
  if (self.rank == 0) Check(PMIx_Unpublish(nullptr, nullptr, 0), "PMIx_Unpublish");
  Barrier();
  Require(Lookup("kept", {Flag(PMIX_WAIT), Timeout(1)}) == PMIX_ERR_TIMEOUT,
          "a wait for a withdrawn name times out");
}

void Group() {
  const std::vector<pmix_proc_t> members = Ranks(0);
  const pmix_info_t wants_id = Flag(PMIX_GROUP_ASSIGN_CONTEXT_ID);
  PutOwn(100);
  for (const char* name : {"first", "second"}) {
    pmix_info_t* results = nullptr;
    size_t count = 0;
    Check(
        PMIx_Group_construct(name, members.data(), members.size(), &wants_id, 1, &results, &count),
        "PMIx_Group_construct");
    for (size_t i = 0; i < count; ++i) {
      if (std::string_view(results[i].key) != PMIX_GROUP_CONTEXT_ID) continue;
      std::printf("%s=%zu ", name, results[i].value.data.size);
    }
    CheckValues(100);
    Check(PMIx_Group_destruct(name, nullptr, 0), "PMIx_Group_destruct");
  }
}

// libpmix 4 has no such values.
void GroupValues() {
#if PMIX_VERSION_MAJOR >= 5
  const std::vector<pmix_proc_t> members = Ranks(0);
  pmix_info_t own = Info("local id", &self.rank, PMIX_UINT32);
  const pmix_data_array_t values = {PMIX_INFO, 1, &own};
  const pmix_info_t directives[] = {Flag(PMIX_GROUP_ASSIGN_CONTEXT_ID),
                                    Info(PMIX_GROUP_INFO, &values, PMIX_DATA_ARRAY)};
  pmix_info_t* results = nullptr;
  size_t count = 0;
  Check(PMIx_Group_construct("g", members.data(), members.size(), directives, 2, &results, &count),
        "PMIx_Group_construct");
  std::vector<pmix_info_t> within;
  for (size_t i = 0; i < count; ++i) {
    if (std::string_view(results[i].key) == PMIX_GROUP_CONTEXT_ID) within.push_back(results[i]);
  }
  Require(within.size() == 1, "the group has an id");
  PMIX_INFO_SET_QUALIFIER(within.data());
  for (pmix_rank_t rank = 0; rank < job_size; ++rank) {
    Require(Get(rank, "local id", within) == std::to_string(rank), "each member's value arrives");
  }
  Barrier();
#endif
}

void Probe() {
  PutOwn(10);
  Barrier();
  if (!IsLast()) Require(Get(job_size - 1, "absent") == "none", "a key that was not put is absent");
}

void GetsThatWait() {
  static std::atomic<pmix_status_t> outcome = 1;
  Barrier();
  if (IsLast()) return;
  const pmix_proc_t next = Rank((self.rank + 1) % (job_size - 1));
  const pmix_info_t timeout = Timeout(50);
  const auto note = [](pmix_status_t status, pmix_value_t*, void*) { outcome = status; };
  Check(PMIx_Get_nb(&next, "value", &timeout, 1, note, nullptr), "PMIx_Get_nb");
  Require(Get(job_size - 1, "value", {timeout}) == "none", "a rank that left put nothing");
  sleep(1);
  PutOwn(10);
  while (outcome == 1) usleep(1000);
  Check(outcome, "the get");
  std::vector<pmix_proc_t> others = Ranks(0);
  others.pop_back();
  Check(Fence(others), "PMIx_Fence");
}

// libpmix brings all that a rank has ever put to each fence.
void Grow() {
  constexpr size_t kBytes = 9 << 20;
  for (const char* key : {"a", "b", "c", "d"}) {
    if (self.rank == 0) PutAndCommit(key, ValueOf(*key, kBytes));
  }
  Barrier();
  const auto check = [](const char* key) {
    if (IsLast()) Require(Get(0, key) == ValueOf(*key, kBytes), "the value arrives");
  };
  check("a");
  for (const char* key : {"e", "f"}) {
    if (self.rank == 0) PutAndCommit(key, ValueOf(*key, kBytes));
    *key == 'e' ? Collect() : Collect(Ranks(0));
    check(key);
  }
}

// All but rank 0 are members, and the last never comes.
void MissMember() {
  if (self.rank == 0 || IsLast()) return;
  const std::vector<pmix_proc_t> members = Ranks(1);
  pmix_info_t* results = nullptr;
  size_t count = 0;
  PutOwn(10);
  for (const pmix_status_t status :
       {Fence(members, {Flag(PMIX_COLLECT_DATA)}), Fence(members), Fence({}, {Timeout(50)}),
        PMIx_Connect(members.data(), members.size(), nullptr, 0),
        PMIx_Group_construct("g", members.data(), members.size(), nullptr, 0, &results, &count)}) {
    Require(status == PMIX_ERR_UNREACH, "a collective fails without its member");
  }
  Check(Fence({members.begin(), members.end() - 1}), "PMIx_Fence");
}

// The last rank comes only to the second fence of the whole job.
void TimeOut() {
  if (!IsLast()) {
    Require(Fence({}, {Timeout(1)}) == PMIX_ERR_TIMEOUT, "the fence times out");
  }
  Check(Fence(Ranks(0)), "PMIx_Fence");
  PutOwn(10);
  Collect();
  CheckValues(10);
}

// Only rank 0 gives a timeout.
void MixTimeouts() {
  Check(Fence({}, self.rank == 0 ? std::vector{Timeout(50)} : std::vector<pmix_info_t>{}), "fence");
}

void Surroundings() {
  const auto get = [](pmix_rank_t rank, const char* key) {
    return Get(rank, key, {Flag(PMIX_OPTIONAL)});
  };
  const std::string directory = get(PMIX_RANK_WILDCARD, PMIX_NSDIR);
  Require(access(directory.c_str(), W_OK) == 0, "the job has a folder");
  Require(get(0, PMIX_LOCALITY_STRING) != "none", "a neighbour's place is known");
  std::printf("cpus=%s crowded=%s ", get(0, PMIX_CPUSET).c_str(),
              get(PMIX_RANK_WILDCARD, "pmix.ndosub").c_str());
}

void Interrupted() {
  Barrier();
  std::signal(SIGINT, SIG_DFL);
  std::raise(SIGINT);
}

void Hold() {
  std::puts("ready");
  std::fflush(stdout);
  pause();
}

void Leave(bool is_chosen, std::string_view how) {
  if (is_chosen && how == "finalized") return;
  if (is_chosen && how == "sudden") std::_Exit(3);
  if (is_chosen && how == "abort") PMIx_Abort(42, "no way on", nullptr, 0);
  if (is_chosen) pause();
  Barrier();
}

int Variables() {
  setenv("PMIX_MCA_gds", "hash", 1);
  setenv("PMIX_MCA_psec", "native,none", 1);
  Check(PMIx_server_init(nullptr, nullptr, 0), "PMIx_server_init");
  const pmix_proc_t client = {"job", 0};
  char** entries = nullptr;
  Check(PMIx_server_setup_fork(&client, &entries), "PMIx_server_setup_fork");
  for (; *entries != nullptr; ++entries) std::puts(*entries);
  return PMIx_server_finalize();
}

int Main(const std::vector<std::string>& words) {
  const std::string mode = words.empty() ? "" : words[0];
  if (mode == "variables") return Variables();
  const bool leaves = mode == "leave" && words.size() == 3;
  const char* rank = std::getenv("PMIX_RANK");
  const bool is_chosen = leaves && rank != nullptr && words[1] == rank;
  if (is_chosen && words[2] == "unseen") return 0;

  Check(PMIx_Init(&self, nullptr, 0), "PMIx_Init");
  job_size = std::stoul(Get(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE));
  std::printf("rank=%u size=%u ", self.rank, job_size);
  const std::map<std::string, void (*)()> modes = {{"facts", Facts},
                                                   {"small", Small},
                                                   {"race", Race},
                                                   {"fetch", Fetch},
                                                   {"subset", Subset},
                                                   {"names", Names},
                                                   {"group", Group},
                                                   {"group_values", GroupValues},
                                                   {"probe", Probe},
                                                   {"wait", GetsThatWait},
                                                   {"grow", Grow},
                                                   {"miss", MissMember},
                                                   {"timeout", TimeOut},
                                                   {"mixed", MixTimeouts},
                                                   {"surroundings", Surroundings},
                                                   {"interrupted", Interrupted},
                                                   {"hold", Hold}};
  if (leaves) {
    Leave(is_chosen, words[2]);
  } else if (mode == "large") {
    Exchange(words.size() == 2 ? std::stoul(words[1]) : 300000);
  } else if (modes.contains(mode)) {
    modes.at(mode)();
  } else {
    std::fputs(kUsage, stderr);
    return 2;
  }
  Check(PMIx_Finalize(nullptr, 0), "PMIx_Finalize");
  std::puts("ok");
  return 0;
}

}  // namespace
}  // namespace wireup::programs

int main(int argc, char** argv) { return wireup::programs::Main({argv + 1, argv + argc}); }
