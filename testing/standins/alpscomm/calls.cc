// The stand-in's calls. Like a real network, it refuses cookies that are not leased.

#include <netinet/in.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "absl/types/span.h"
#include "common/file.h"
#include "testing/standins/alpscomm/alpscomm_standin.h"
#include "testing/standins/job/job.h"

extern "C" {
#include "testing/standins/alpscomm/alpscomm_cn.h"
#include "testing/standins/alpscomm/alpscomm_sn.h"
}

namespace {

using wireup::AlpscommStandin;

constexpr absl::string_view kCookiePrefix = "secret";
constexpr int kFirstPtag = 100;

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "/nonexistent" : value;
}

AlpscommStandin Network() { return AlpscommStandin(Variable(AlpscommStandin::kDirectoryVariable)); }

template <typename T>
std::string List(const T* items, int count) {
  return absl::StrJoin(items, items + count, ",");
}

bool Refuse(char** err, const std::string& reason) {
  std::free(*err);
  *err = strdup(reason.c_str());
  return false;
}

// Records the call, and says whether it may go on. Even then it leaves a message to be freed.
template <typename... Arguments>
bool Begin(char** err, const std::string& name, const Arguments&... arguments) {
  Network().Record(absl::StrCat(name, absl::StrCat(" ", arguments)...));
  *err = strdup("\n");
  return !Network().IsBroken(name) || Refuse(err, "injected fault\n");
}

bool AllLeased(char** err, const int32_t* ids, int count) {
  if (count < 1) return Refuse(err, "no ids");
  return std::all_of(ids, ids + count, [](int id) { return Network().IsLeased(id); }) ||
         Refuse(err, "unknown id");
}

bool Write(char** err, const std::string& path, const std::string& text) {
  const absl::Status status = wireup::ReplaceFile(path, text + "\n", 0644);
  return status.ok() || Refuse(err, std::string(status.message()));
}

std::string Describe(const alpsc_peInfo_t& info) {
  std::vector<int> nids(info.peNidArray, info.peNidArray + info.totalPEs);
  std::ranges::sort(nids);
  const int nodes = static_cast<int>(std::unique(nids.begin(), nids.end()) - nids.begin());
  return absl::StrCat("first=", info.firstPeHere, " here=", info.pesHere, " depth=", info.peDepth,
                      " nids=", List(info.peNidArray, info.totalPEs),
                      " commands=", List(info.peCmdMapArray, info.totalPEs),
                      " cpus=", List(info.nodeCpuArray, nodes));
}

template <typename T>
bool IsZero(const T& structure) {
  const auto* bytes = reinterpret_cast<const char*>(&structure);
  return std::all_of(bytes, bytes + sizeof(T), [](char byte) { return byte == 0; });
}

template <typename T>
T* NewArray(int count) {
  return static_cast<T*>(std::calloc(count + 1, sizeof(T)));
}

int CookieResult(bool success) { return success ? 0 : -1; }
int NodeResult(bool success) { return success ? 1 : 0; }

}  // namespace

int alpsc_lease_cookies(char** err, const char* owner, uint64_t domain, int32_t seconds,
                        const int32_t* nids, int32_t nid_count, int32_t cookie_count,
                        char*** cookies, int32_t** ids) {
  if (!Begin(err, "lease_cookies", owner, domain, seconds, List(nids, nid_count), cookie_count)) {
    return CookieResult(false);
  }
  *cookies = NewArray<char*>(cookie_count);
  *ids = NewArray<int32_t>(cookie_count);
  for (int i = 0; i < cookie_count; ++i) {
    (*ids)[i] = Network().Lease();
    (*cookies)[i] = strdup(absl::StrCat(kCookiePrefix, (*ids)[i]).c_str());
  }
  return CookieResult(true);
}

int alpsc_set_cookie_lease(char** err, const int32_t* ids, int32_t count, int32_t seconds) {
  std::vector<int32_t> sorted(ids, ids + count);
  std::ranges::sort(sorted);
  return CookieResult(Begin(err, "set_cookie_lease", List(sorted.data(), count), seconds) &&
                      AllLeased(err, ids, count));
}

int alpsc_release_cookies(char** err, const int32_t* ids, int32_t count) {
  const bool success =
      Begin(err, "release_cookies", List(ids, count)) && AllLeased(err, ids, count);
  for (int i = 0; success && i < count; ++i) Network().EndLease(ids[i]);
  return CookieResult(success);
}

int alpsc_attach_cncu_container(char** err, uint32_t job, uint64_t container) {
  if (!Begin(err, "attach_cncu_container", job, container)) return NodeResult(false);
  // The stand-in's reservations exist only in the process that made them.
  job_attach_reservation(container, job, 0);
  return NodeResult(true);
}

int alpsc_configure_nic(char** err, int exclusive, int cpu_percent, int memory_percent,
                        uint64_t container, int cookie_count, const char** cookies, int* ptag_count,
                        int** ptags, void* /*unused*/) {
  if (!Begin(err, "configure_nic", exclusive, cpu_percent, memory_percent, container,
             List(cookies, cookie_count))) {
    return NodeResult(false);
  }
  *ptag_count = cookie_count;
  *ptags = NewArray<int>(cookie_count);
  for (int i = 0; i < cookie_count; ++i) {
    int id = 0;
    if (!absl::SimpleAtoi(absl::StripPrefix(cookies[i], kCookiePrefix), &id) ||
        !Network().IsLeased(id)) {
      return NodeResult(Refuse(err, "unknown cookie"));
    }
    (*ptags)[i] = kFirstPtag + id;
  }
  return NodeResult(true);
}

int alpsc_write_iaa_info(char** err, const char* path, int cookie_count, const char** cookies,
                         int ptag_count, int* ptags, alpsc_peInfo_t* placement) {
  return NodeResult(Begin(err, "write_iaa_info") &&
                    Write(err, path,
                          absl::StrCat(List(cookies, cookie_count), " ", List(ptags, ptag_count),
                                       " ", Describe(*placement))));
}

int alpsc_write_placement_file(char** err, uint64_t apid, int command, alpsc_peInfo_t* placement,
                               int control_nid, sockaddr_in control, int branch_count,
                               alpsc_branchInfo_t* branches) {
  if (!Begin(err, "write_placement_file", apid)) return NodeResult(false);
  if (control_nid != 0 || branch_count != 0 || !IsZero(control) || !IsZero(*branches)) {
    return NodeResult(Refuse(err, "the control and branch records must be zero"));
  }
  return NodeResult(
      Write(err, absl::StrCat(Variable(AlpscommStandin::kSpoolVariable), "/places", apid),
            absl::StrCat("apid=", apid, " command=", command, " ", Describe(*placement))));
}

int alpsc_set_perf_ctr_perms(char** err, uint64_t container, int level) {
  const char* name = level == ALPSC_NET_PERF_CTR_SYSTEM  ? "system"
                     : level == ALPSC_NET_PERF_CTR_BLADE ? "blade"
                                                         : "none";
  return NodeResult(Begin(err, "set_perf_ctr_perms", container, name));
}

int alpsc_establish_GPU_mps_def_state(char** err) {
  return NodeResult(Begin(err, "establish_GPU_mps_def_state"));
}
int alpsc_pre_launch_GPU_mps(char** err, int on) {
  return NodeResult(Begin(err, "pre_launch_GPU_mps", on));
}
int alpsc_post_launch_GPU_mps(char** err, int on) {
  return NodeResult(Begin(err, "post_launch_GPU_mps", on));
}
int alpsc_pre_suspend(char** err, uint64_t container, int* ptags, int count, int milliseconds) {
  return NodeResult(Begin(err, "pre_suspend", container, List(ptags, count), milliseconds));
}
int alpsc_post_suspend(char** err, uint64_t container) {
  return NodeResult(Begin(err, "post_suspend", container));
}
int alpsc_pre_resume(char** err, uint64_t container, int* ptags, int count) {
  return NodeResult(Begin(err, "pre_resume", container, List(ptags, count)));
}
int alpsc_post_resume(char** err, uint64_t container) {
  return NodeResult(Begin(err, "post_resume", container));
}
int alpsc_flush_lustre(char** err) { return NodeResult(Begin(err, "flush_lustre")); }
