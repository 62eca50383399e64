// pmix_walk SEED [all]: a correct libpmix client that takes a seeded walk through the standard's
// calls. Every rank draws the same plan, in which ranks start late, pause and leave in any order.
// It prints one line "RANK STEP WHAT: RESULT" for each call, and never gives up on an error.
//
// Only with "all" does it make the collectives that Slurm's own server leaves unanswered: connect,
// groups, and fences of listed ranks in a job of several nodes.

#include <pmix.h>
#include <unistd.h>

#include <algorithm>
#include <future>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "testing/programs/pmix_support.h"

namespace wireup::programs {
namespace {

constexpr int kSteps = 12;
constexpr int kPatientSeconds = 50;

using Ranks = std::vector<pmix_rank_t>;
using Directives = std::vector<pmix_info_t>;

// The outcome of a call that does not block.
class Pending {
 public:
  static void OnStatus(pmix_status_t status, void* pending) { OnValue(status, nullptr, pending); }
  static void OnValue(pmix_status_t status, pmix_value_t* value, void* pending) {
    const bool has_value = status == PMIX_SUCCESS && value != nullptr;
    auto promise = std::move(static_cast<Pending*>(pending)->promise_);
    promise.set_value({status, has_value ? Text(*value) : "none"});
  }

  void Started(pmix_status_t status) {
    if (status != PMIX_SUCCESS) OnStatus(status == PMIX_OPERATION_SUCCEEDED ? 0 : status, this);
  }
  std::pair<pmix_status_t, std::string> Wait() { return future_.get(); }

 private:
  std::promise<std::pair<pmix_status_t, std::string>> promise_;
  std::future<std::pair<pmix_status_t, std::string>> future_ = promise_.get_future();
};

class Walk {
 public:
  Walk(uint32_t seed, bool makes_all_calls) : random_(seed), makes_all_calls_(makes_all_calls) {}

  void Run() {
    const char* rank = std::getenv("PMIX_RANK");
    Require(rank != nullptr, "there is a PMIx server");
    if (Draw(8) == std::stoul(rank)) usleep(150000);
    Check(PMIx_Init(&self, nullptr, 0), "PMIx_Init");
    size_ = std::stoul(Get(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE));
    for (pmix_rank_t other = 0; other < size_; ++other) present_.push_back(other);
    may_list_ranks_ = makes_all_calls_ || Get(PMIX_RANK_WILDCARD, PMIX_NUM_NODES) == "1";
    PrintFacts();
    if (Draw(2) == 0) GetBeforeThePut();
    if (Draw(2) == 0) LeaveKeepsake();
    for (step_ = 1; step_ <= kSteps && IsIn(present_); ++step_) TakeStep();
    Print("finalize", PMIx_Finalize(nullptr, 0));
  }

 private:
  uint32_t Draw(size_t bound) { return random_() % bound; }
  static bool IsIn(const Ranks& ranks) { return std::ranges::count(ranks, self.rank) > 0; }

  void Print(const std::string& what, const std::string& result) const {
    std::printf("%u %d %s: %s\n", self.rank, step_, what.c_str(), result.c_str());
    std::fflush(stdout);
  }
  void Print(const std::string& what, pmix_status_t status) const {
    Print(what,
          status == PMIX_SUCCESS ? "ok" : std::string("failed, ") + PMIx_Error_string(status));
  }

  // Some or all of those present.
  Ranks DrawRanks() {
    Ranks ranks = {present_[Draw(present_.size())]};
    const bool takes_all = Draw(2) == 0 || !may_list_ranks_;
    for (const pmix_rank_t rank : present_) {
      if ((Draw(2) == 0 || takes_all) && rank != ranks.front()) ranks.push_back(rank);
    }
    std::ranges::sort(ranks);
    return ranks;
  }

  std::vector<pmix_proc_t> Spell(const Ranks& ranks) {
    if (!may_list_ranks_ || (Draw(4) > 0 && ranks.size() == size_)) {
      return {Rank(PMIX_RANK_WILDCARD)};
    }
    std::vector<pmix_proc_t> members;
    for (const pmix_rank_t rank : ranks) members.push_back(Rank(rank));
    return members;
  }

  // All, none or only some of the ranks give a timeout.
  Directives DrawTimeout() {
    const uint32_t givers[] = {0, 0, ~0U, Draw(256)};
    if ((givers[Draw(4)] >> self.rank % 32 & 1) == 0) return {};
    return {Timeout(kPatientSeconds)};
  }

  void TakeStep() {
    const uint32_t choice = Draw(12);
    if (choice < 5 && (may_list_ranks_ || present_.size() == size_)) return Exchange();
    if (choice == 5) return OverlapFences();
    if (choice == 6) return PassName();
    if (choice == 7) return ConnectAndGroup();
    ReadKeepsake();
    const pmix_rank_t chosen = present_[Draw(present_.size())];
    if (choice == 8 && chosen == self.rank) usleep(150000);
    const bool may_leave = present_.size() > 1 && (may_list_ranks_ || step_ > kSteps / 2);
    if (choice > 8 && may_leave) std::erase(present_, chosen);
  }

  void PrintFacts() const {
    const auto print = [this](pmix_rank_t rank, const std::string& whose, const char* key) {
      const std::string text = Get(rank, key, {Flag(PMIX_OPTIONAL)});
      Print("fact " + whose + " " + key, text == "none" ? "failed" : text);
    };
    for (const char* key : {PMIX_JOB_SIZE, PMIX_MAX_PROCS, PMIX_NUM_NODES, PMIX_LOCAL_SIZE,
                            PMIX_NODE_SIZE, PMIX_LOCAL_PEERS, PMIX_LOCALLDR, PMIX_NPROC_OFFSET,
                            PMIX_SPAWNED, PMIX_APPLDR, PMIX_TDIR_RMCLEAN, PMIX_USERID}) {
      print(PMIX_RANK_WILDCARD, "job", key);
    }
    // Slurm's server gives this node's number for every rank.
    print(self.rank, "own", PMIX_NODEID);
    for (const pmix_rank_t rank : present_) {
      for (const char* key : {PMIX_HOSTNAME, PMIX_LOCAL_RANK, PMIX_NODE_RANK, PMIX_APPNUM,
                              PMIX_APP_RANK, PMIX_GLOBAL_RANK}) {
        print(rank, std::to_string(rank), key);
      }
    }
  }

  void CheckValue(pmix_rank_t owner, const std::string& found, size_t size) const {
    const bool is_right = found == ValueOf(owner + 100 * step_, size);
    Print("get " + std::to_string(owner), is_right ? "ok" : found == "none" ? "failed" : "wrong");
  }

  void GetBeforeThePut() {
    const pmix_proc_t next = Rank((self.rank + 1) % size_);
    const pmix_info_t timeout = Timeout(kPatientSeconds);
    Pending get;
    get.Started(PMIx_Get_nb(&next, "first", &timeout, 1, Pending::OnValue, &get));
    PutAndCommit("first", ValueOf(self.rank, 10));
    CheckValue(next.rank, get.Wait().second, 10);
    Print("fence", Fence());
  }

  // A value that is read only later, when its owner may have left.
  void LeaveKeepsake() {
    PutAndCommit("keepsake", ValueOf(self.rank, 100));
    Print("keepsake fence", Fence({}, {Flag(PMIX_COLLECT_DATA)}));
    has_keepsakes_ = true;
  }

  void ReadKeepsake() {
    if (!has_keepsakes_) return;
    const pmix_rank_t owner = Draw(size_);
    Print("keepsake", Get(owner, "keepsake") == ValueOf(owner, 100) ? "ok" : "wrong");
  }

  void Exchange() {
    const Ranks ranks = DrawRanks();
    const std::vector<pmix_proc_t> members = Spell(ranks);
    const size_t size = size_t{1} << Draw(16);
    const bool collects = Draw(2) == 0;
    const bool blocks = Draw(2) == 0;
    Directives directives = DrawTimeout();
    if (!IsIn(ranks)) return;
    const std::string key = "key" + std::to_string(step_);
    PutAndCommit(key, ValueOf(self.rank + 100 * step_, size));
    if (collects) directives.push_back(Flag(PMIX_COLLECT_DATA));
    Pending fence;
    if (!blocks) StartFence(members, directives, fence);
    Print("fence", blocks ? Fence(members, directives) : fence.Wait().first);
    for (const pmix_rank_t rank : ranks) {
      const pmix_proc_t owner = Rank(rank);
      Pending get;
      if (!blocks)
        get.Started(PMIx_Get_nb(&owner, key.c_str(), nullptr, 0, Pending::OnValue, &get));
      CheckValue(rank, blocks ? Get(rank, key) : get.Wait().second, size);
    }
    const std::string absent = Get(ranks.front(), "absent", {Flag(PMIX_OPTIONAL)});
    Print("probe", absent == "none" ? "ok" : "wrong");
    // Values that no fence has carried must be read before their node leaves.
    if (!collects) Print("second fence", Fence(members));
  }

  static void StartFence(const std::vector<pmix_proc_t>& members, const Directives& directives,
                         Pending& fence) {
    fence.Started(PMIx_Fence_nb(members.data(), members.size(), directives.data(),
                                directives.size(), Pending::OnStatus, &fence));
  }

  // Odd and even ranks start them in opposite orders.
  void OverlapFences() {
    const Ranks sets[] = {DrawRanks(), DrawRanks()};
    const std::vector<pmix_proc_t> members[] = {Spell(sets[0]), Spell(sets[1])};
    if (sets[0] == sets[1]) return;
    Pending fences[2];
    for (const size_t which : {self.rank % 2, 1 - self.rank % 2}) {
      if (IsIn(sets[which])) StartFence(members[which], {}, fences[which]);
    }
    for (const size_t which : {0, 1}) {
      if (IsIn(sets[which])) Print("overlap " + std::to_string(which), fences[which].Wait().first);
    }
  }

  void PassName() {
    const pmix_rank_t publisher = present_[Draw(present_.size())];
    const std::string key = "name" + std::to_string(step_);
    if (self.rank == publisher) {
      const pmix_info_t name = Info(key.c_str(), "value", PMIX_STRING);
      Print("publish", PMIx_Publish(&name, 1));
    }
    pmix_pdata_t entry = {};
    key.copy(entry.key, PMIX_MAX_KEYLEN);
    const pmix_info_t waits = Flag(PMIX_WAIT);
    const pmix_status_t status = PMIx_Lookup(&entry, 1, &waits, 1);
    Print("lookup", status);
    if (status == PMIX_SUCCESS) Print("name", Text(entry.value) == "value" ? "ok" : "wrong");
  }

  void ConnectAndGroup() {
    const Ranks ranks = DrawRanks();
    const std::vector<pmix_proc_t> members = Spell(ranks);
    const bool connects = Draw(2) == 0;
    if (!makes_all_calls_ || !IsIn(ranks)) return;
    if (connects) {
      Print("connect", PMIx_Connect(members.data(), members.size(), nullptr, 0));
      return Print("disconnect", PMIx_Disconnect(members.data(), members.size(), nullptr, 0));
    }
    const std::string name = "group" + std::to_string(step_);
    const pmix_info_t wants_id = Flag(PMIX_GROUP_ASSIGN_CONTEXT_ID);
    pmix_info_t* results = nullptr;
    size_t count = 0;
    Print("construct", PMIx_Group_construct(name.c_str(), members.data(), members.size(), &wants_id,
                                            1, &results, &count));
    Print("destruct", PMIx_Group_destruct(name.c_str(), nullptr, 0));
  }

  std::mt19937 random_;
  const bool makes_all_calls_;
  bool may_list_ranks_ = false;
  bool has_keepsakes_ = false;
  pmix_rank_t size_ = 0;
  Ranks present_;
  int step_ = 0;
};

}  // namespace
}  // namespace wireup::programs

int main(int argc, char** argv) {
  wireup::programs::Require(argc == 2 || argc == 3, "it is run as: pmix_walk SEED [all]");
  wireup::programs::Walk(std::stoul(argv[1]), argc == 3).Run();
}
