#include <slurm/pmi.h>

#include <filesystem>
#include <map>

#include "testing/e2e/clients/probe.h"

namespace wireup::probe {
namespace {

using Pairs = std::map<std::string, std::string>;

int spawned = 0;
int size = 0;
int rank = 0;
char job[256];

int Next() { return (rank + 1) % size; }

void Init() {
  REQUIRE(PMI_Init(&spawned) == 0 && PMI_Get_size(&size) == 0 && PMI_Get_rank(&rank) == 0);
  REQUIRE(PMI_KVS_Get_my_name(job, sizeof job) == 0);
}

void Put(const std::string& key, const std::string& value, const char* space = job) {
  REQUIRE(PMI_KVS_Put(space, key.c_str(), value.c_str()) == 0);
}

void Fence() { REQUIRE(PMI_KVS_Commit(job) == 0 && PMI_Barrier() == 0); }

std::string Get(const std::string& key, const char* space = job) {
  char value[1025];
  REQUIRE(PMI_KVS_Get(space, key.c_str(), value, sizeof value) == 0);
  return value;
}

Pairs List(const char* space) {
  Pairs pairs;
  char key[256];
  char value[1025];
  REQUIRE(PMI_KVS_Iter_first(space, key, sizeof key, value, sizeof value) == 0);
  while (key[0] != '\0') {
    REQUIRE(pairs.emplace(key, value).second);
    REQUIRE(PMI_KVS_Iter_next(space, key, sizeof key, value, sizeof value) == 0);
  }
  return pairs;
}

void Keys() {
  int number = 0;
  char id[256];
  REQUIRE(PMI_Initialized(&number) == 0 && number && !spawned);
  REQUIRE(PMI_Get_universe_size(&number) == 0 && number >= size);
  REQUIRE(PMI_Get_appnum(&number) == 0);
  REQUIRE(PMI_Get_id(id, sizeof id) == 0 && std::string_view(id) == job);
  REQUIRE(PMI_Get_rank(nullptr) == PMI_ERR_INVALID_ARG);
  for (int i = 0; i < 100; ++i)
    Put(Numbered("k", rank * 100 + i), Numbered("v", i).append(800, '.'));
  Put(Numbered("digits", rank), "0123456789");
  REQUIRE(Get(Numbered("digits", rank)) == "0123456789");
  Fence();
  for (int i = 0; i < 100; ++i) {
    REQUIRE(Get(Numbered("k", Next() * 100 + i)) == Numbered("v", i).append(800, '.'));
  }
  char value[10];
  REQUIRE(PMI_KVS_Get(job, "absent", value, sizeof value) == PMI_ERR_INVALID_KEY);
  REQUIRE(PMI_KVS_Get(job, "digits0", value, sizeof value) == PMI_ERR_INVALID_LENGTH);
  REQUIRE(PMI_KVS_Put("elsewhere", "key", "value") == PMI_ERR_INVALID_KVS);
}

void Values() {
  int longest_key = 0;
  int longest = 0;
  REQUIRE(PMI_KVS_Get_key_length_max(&longest_key) == 0);
  REQUIRE(PMI_KVS_Get_value_length_max(&longest) == 0);
  const auto key = [&](int owner, int i) {
    return Numbered("odd key ", owner * 10 + i).append(longest_key, '.').substr(0, longest_key);
  };
  const std::vector<std::string> values = AwkwardValues(longest);
  for (int i = 0; i < std::ssize(values); ++i) Put(key(rank, i), values[i]);
  REQUIRE(PMI_KVS_Put(job, "long", std::string(longest + 1, 'x').c_str()) != 0);
  Fence();
  for (int i = 0; i < std::ssize(values); ++i) REQUIRE(Get(key(Next(), i)) == values[i]);
}

// The ranks of a clique are those with the same host name.
void Clique() {
  std::string host;
  std::ifstream("/proc/sys/kernel/hostname") >> host;
  Put(Numbered("host", rank), host);
  Fence();
  std::vector<int> expected;
  for (int peer = 0; peer < size; ++peer) {
    if (Get(Numbered("host", peer)) == host) expected.push_back(peer);
  }
  int count = 0;
  REQUIRE(PMI_Get_clique_size(&count) == 0);
  std::vector<int> ranks(count);
  REQUIRE(PMI_Get_clique_ranks(ranks.data(), count - 1) == PMI_ERR_INVALID_LENGTH);
  REQUIRE(PMI_Get_clique_ranks(ranks.data(), count) == 0 && ranks == expected);
}

void PrivateSpace() {
  char space[256];
  char value[16];
  REQUIRE(PMI_KVS_Create(space, sizeof space) == 0);
  Put("a", "1", space);
  Put("b", "2", space);
  REQUIRE(Get("b", space) == "2");
  REQUIRE((List(space) == Pairs{{"a", "1"}, {"b", "2"}}));
  REQUIRE(PMI_KVS_Destroy(space) == 0 && PMI_KVS_Get(space, "a", value, sizeof value) != 0);
}

void ListJob() {
  Put(Numbered("listed", rank), "shared");
  Fence();
  Put("not-yet", "own");
  Pairs pairs = List(job);
  REQUIRE(pairs[Numbered("listed", Next())] == "shared" && pairs["not-yet"] == "own");
}

void Options() {
  std::string words[] = {"program", "-a", "1", "-b", "PMI_X=y"};
  char* pointers[] = {words[0].data(), words[1].data(), words[2].data(), words[3].data(), nullptr};
  int word_count = 4;
  PMI_keyval_t* pairs = nullptr;
  int count = 0;
  REQUIRE(PMI_Args_to_keyval(&word_count, reinterpret_cast<char*(*)[]>(&pointers), &pairs,
                             &count) == 0);
  REQUIRE(count == 3 && pairs[0].key == nullptr && pairs[0].val == words[0]);
  REQUIRE(pairs[1].key == words[1] && pairs[1].val == words[2] && pairs[2].val == nullptr);
  REQUIRE(PMI_Free_keyvals(pairs, count) == 0);
  pointers[0] = words[4].data();
  int taken = 0;
  REQUIRE(PMI_Parse_option(1, pointers, &taken, &pairs, &count) == 0 && taken == 1 && count == 1);
  REQUIRE(std::string_view(pairs[0].key) == "PMI_X" && std::string_view(pairs[0].val) == "y");
  REQUIRE(PMI_Free_keyvals(pairs, count) == 0);
}

void Names() {
  char port[256];
  if (rank == 0) REQUIRE(PMI_Publish_name("a service", "port 1") == 0);
  Fence();
  REQUIRE(PMI_Lookup_name("a service", port) == 0 && std::string_view(port) == "port 1");
  Fence();
  if (rank == 0) REQUIRE(PMI_Unpublish_name("a service") == 0);
  Fence();
  REQUIRE(PMI_Lookup_name("a service", port) != 0);
}

void Threads() {
  const auto key = [](int owner, int thread, int i) {
    return Numbered("t", (owner * 4 + thread) * 100 + i);
  };
  OnFourThreads([&](int thread) {
    for (int i = 0; i < 100; ++i) Put(key(rank, thread, i), key(rank, thread, i));
  });
  Fence();
  OnFourThreads([&](int thread) {
    int appnum = 0;
    for (int i = 0; i < 100; ++i) {
      REQUIRE(PMI_Get_appnum(&appnum) == 0);
      REQUIRE(Get(key(Next(), thread, i)) == key(Next(), thread, i));
    }
  });
}

void Spawn() {
  if (rank != 0) return;
  const std::string self = std::filesystem::read_symlink("/proc/self/exe");
  const char* programs[] = {self.c_str(), self.c_str()};
  const char* words[] = {"child", nullptr};
  const char** arguments[] = {words, words};
  const int processes[] = {1, 1};
  const int info_counts[] = {0, 1};
  const PMI_keyval_t info = {const_cast<char*>("wdir"), const_cast<char*>("/usr")};
  const PMI_keyval_t* infos[] = {nullptr, &info};
  const PMI_keyval_t preput = {const_cast<char*>("gift"), const_cast<char*>("from the parent")};
  int errors[] = {-1, -1};
  REQUIRE(PMI_Spawn_multiple(2, programs, arguments, processes, info_counts, infos, 1, &preput,
                             errors) == 0);
  REQUIRE(errors[0] == 0 && errors[1] == 0);
}

void Child() {
  int appnum = -1;
  REQUIRE(spawned && size == 2 && PMI_Get_appnum(&appnum) == 0 && appnum == rank);
  REQUIRE((std::filesystem::current_path() == "/usr") == (rank == 1));
  REQUIRE(Get("gift") == "from the parent");
}

void InitAgain() {
  REQUIRE(PMI_Finalize() == 0 && PMI_Barrier() == PMI_FAIL);
  Init();
}

void Abort() {
  if (rank == size - 1) PMI_Abort(42, "out of luck");
  Fence();
}

}  // namespace
}  // namespace wireup::probe

int main(int /*argc*/, char** argv) {
  using namespace wireup::probe;  // NOLINT(google-build-using-namespace)
  Init();
  RunScenarios(argv + 1, {{"keys", Keys},
                          {"values", Values},
                          {"clique", Clique},
                          {"private-space", PrivateSpace},
                          {"list", ListJob},
                          {"options", Options},
                          {"names", Names},
                          {"threads", Threads},
                          {"spawn", Spawn},
                          {"child", Child},
                          {"init-again", InitAgain},
                          {"abort", Abort},
                          {"shared", RequireSharedStore},
                          {"wire", RequireWire}});
  REQUIRE(PMI_Finalize() == 0);
  std::puts("ok");
}
