#include <slurm/pmi2.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>

#include "testing/e2e/clients/probe.h"

namespace wireup::probe {
namespace {

int spawned = 0;
int size = 0;
int rank = 0;
int appnum = 0;

int Next() { return (rank + 1) % size; }

void Init() { REQUIRE(PMI2_Init(&spawned, &size, &rank, &appnum) == 0); }

void Put(const std::string& key, const std::string& value) {
  REQUIRE(PMI2_KVS_Put(key.c_str(), value.c_str()) == 0);
}

void Fence() { REQUIRE(PMI2_KVS_Fence() == 0); }

std::string Get(const std::string& key, const char* job = nullptr) {
  char value[PMI2_MAX_VALLEN + 1];
  int length = 0;
  REQUIRE(PMI2_KVS_Get(job, PMI2_ID_NULL, key.c_str(), value, sizeof value, &length) == 0);
  REQUIRE(length == static_cast<int>(std::strlen(value)));
  return value;
}

std::string WaitForAttribute(const char* name) {
  char value[PMI2_MAX_ATTRVALUE];
  int found = 0;
  REQUIRE(PMI2_Info_GetNodeAttr(name, value, sizeof value, &found, 1) == 0 && found);
  return value;
}

void Keys() {
  int number = -1;
  char job[64];
  REQUIRE(PMI2_Initialized() && !spawned);
  REQUIRE(PMI2_Job_GetRank(&number) == 0 && number == rank);
  REQUIRE(PMI2_Info_GetSize(&number) == 0 && number == size);
  REQUIRE(PMI2_Job_GetId(job, sizeof job) == 0);
  for (int i = 0; i < 100; ++i)
    Put(Numbered("k", rank * 100 + i), Numbered("v", i).append(900, '.'));
  Put(Numbered("digits", rank), "0123456789");
  Fence();
  for (int i = 0; i < 100; ++i) {
    REQUIRE(Get(Numbered("k", Next() * 100 + i), job) == Numbered("v", i).append(900, '.'));
  }
  char value[10] = "untouched";
  REQUIRE(PMI2_KVS_Get(job, 0, "absent", value, sizeof value, &number) == PMI2_ERR_OTHER);
  REQUIRE(std::string_view(value) == "untouched");
  REQUIRE(PMI2_KVS_Get(job, 0, "digits0", value, sizeof value, &number) == 0);
  REQUIRE(number == -10 && std::string_view(value) == "012345678");
}

void Overwrite() {
  for (const char* value : {"first", "and second", ""}) {
    Put(Numbered("again", rank), value);
    Fence();
    REQUIRE(Get(Numbered("again", Next())) == value);
    Fence();
  }
}

void Values() {
  const std::vector<std::string> values = AwkwardValues(PMI2_MAX_VALLEN);
  for (int i = 0; i < std::ssize(values); ++i) Put(Numbered("odd", rank * 10 + i), values[i]);
  REQUIRE(PMI2_KVS_Put("long", std::string(PMI2_MAX_VALLEN + 1, 'x').c_str()) != 0);
  REQUIRE(PMI2_KVS_Put(std::string(PMI2_MAX_KEYLEN + 1, 'k').c_str(), "v") != 0);
  Fence();
  for (int i = 0; i < std::ssize(values); ++i) {
    REQUIRE(Get(Numbered("odd", Next() * 10 + i)) == values[i]);
  }
}

void Attributes() {
  char value[PMI2_MAX_ATTRVALUE];
  int numbers[2];
  int count = 0;
  int found = 0;
  REQUIRE(PMI2_Info_GetJobAttr("PMI_process_mapping", value, sizeof value, &found) == 0 && found);
  REQUIRE(std::string_view(value).starts_with("(vector,(0,"));
  REQUIRE(PMI2_Info_GetJobAttrIntArray("universeSize", numbers, 2, &count, &found) == 0);
  REQUIRE(found && count == 1 && numbers[0] >= size);
  REQUIRE(PMI2_Info_GetNodeAttr("absent", value, sizeof value, &found, 0) == 0 && !found);
  if (rank % 2 == 0) REQUIRE(PMI2_Info_PutNodeAttr("list", "4,5,6") == 0);
  REQUIRE(WaitForAttribute("list") == "4,5,6");
  REQUIRE(PMI2_Info_GetNodeAttrIntArray("list", numbers, 2, &count, &found) == 0);
  REQUIRE(found && count == 2 && numbers[0] == 4 && numbers[1] == 5);
}

void Ring() {
  char left[16];
  char right[16];
  int place = -1;
  int places = 0;
  REQUIRE(PMIX_Ring(Numbered("r", rank).c_str(), &place, &places, left, right, sizeof left) == 0);
  REQUIRE(places == size && place >= 0 && place < size);
  if (size == 1) return REQUIRE(std::string_view(left) == "r0" && std::string_view(right) == "r0");
  Put(Numbered("place", place), Numbered("r", rank));
  Fence();
  REQUIRE(Get(Numbered("place", (place + 1) % size)) == right);
  REQUIRE(Get(Numbered("place", (place + size - 1) % size)) == left);
}

void Names() {
  char port[64];
  if (rank == 0) REQUIRE(PMI2_Nameserv_publish("service", nullptr, "port#1$") == 0);
  Fence();
  REQUIRE(PMI2_Nameserv_lookup("service", nullptr, port, sizeof port) == 0);
  REQUIRE(std::string_view(port) == "port#1$");
  Fence();
  if (rank == 0) REQUIRE(PMI2_Nameserv_unpublish("service", nullptr) == 0);
  Fence();
  REQUIRE(PMI2_Nameserv_lookup("service", nullptr, port, sizeof port) != 0);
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
    char job[64];
    for (int i = 0; i < 100; ++i) {
      REQUIRE(PMI2_Job_GetId(job, sizeof job) == 0);
      REQUIRE(Get(key(Next(), thread, i), job) == key(Next(), thread, i));
    }
  });
}

// With Slurm's library, a thread that waits keeps the others from ending its wait.
void WaitingThread() {
  const std::string name = Numbered("signal", rank);
  const std::jthread waiter([&] { REQUIRE(WaitForAttribute(name.c_str()) == "go"); });
  usleep(50'000);
  Fence();
  REQUIRE(PMI2_Info_PutNodeAttr(name.c_str(), "go") == 0);
}

void Spawn() {
  char own_job[64];
  REQUIRE(PMI2_Job_GetId(own_job, sizeof own_job) == 0);
  Put("of-parent", "inherited");
  Fence();
  if (rank != 0) return;
  const std::string self = std::filesystem::read_symlink("/proc/self/exe");
  const char* programs[] = {self.c_str()};
  const char* words[] = {"child"};
  const char** arguments[] = {words};
  int argument_counts[] = {1};
  const int processes[] = {2};
  const int info_counts[] = {1};
  const MPID_Info info = {.key = const_cast<char*>("wdir"), .value = const_cast<char*>("/usr")};
  const MPID_Info preput = {.key = const_cast<char*>("parent"), .value = own_job};
  const MPID_Info* infos[] = {&info};
  const MPID_Info* preputs[] = {&preput};
  char job[64];
  int errors[] = {-1, -1};
  REQUIRE(PMI2_Job_Spawn(1, programs, argument_counts, arguments, processes, info_counts, infos, 1,
                         preputs, job, sizeof job, errors) == 0);
  REQUIRE(errors[0] == 0 && errors[1] == 0 && std::string_view(job) != own_job);
  // The children read this job's keys, so it stays until they have.
  char port[64];
  while (PMI2_Nameserv_lookup("done", nullptr, port, sizeof port) != 0) usleep(10'000);
}

void Child() {
  REQUIRE(spawned && size == 2 && std::filesystem::current_path() == "/usr");
  const std::string parent = Get("parent");
  Put("of-parent", "the child's own");
  Fence();
  REQUIRE(PMI2_Job_Connect(parent.c_str(), nullptr) == 0);
  REQUIRE(Get("of-parent", parent.c_str()) == "inherited");
  REQUIRE(PMI2_Job_Disconnect(parent.c_str()) == 0);
  Fence();
  if (rank == 0) REQUIRE(PMI2_Nameserv_publish("done", nullptr, "yes") == 0);
}

void InitAgain() {
  REQUIRE(PMI2_Finalize() == 0 && !PMI2_Initialized());
  Init();
}

void Abort() {
  if (rank == size - 1) PMI2_Abort(42, "out of luck");
  Fence();
}

}  // namespace
}  // namespace wireup::probe

int main(int /*argc*/, char** argv) {
  using namespace wireup::probe;  // NOLINT(google-build-using-namespace)
  REQUIRE(!PMI2_Initialized());
  Init();
  RunScenarios(argv + 1, {{"keys", Keys},
                          {"overwrite", Overwrite},
                          {"values", Values},
                          {"attributes", Attributes},
                          {"ring", Ring},
                          {"names", Names},
                          {"threads", Threads},
                          {"waiting-thread", WaitingThread},
                          {"spawn", Spawn},
                          {"child", Child},
                          {"init-again", InitAgain},
                          {"abort", Abort},
                          {"shared", RequireSharedStore},
                          {"wire", RequireWire}});
  REQUIRE(PMI2_Finalize() == 0);
  std::puts("ok");
}
