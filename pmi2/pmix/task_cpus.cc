#include "pmi2/pmix/task_cpus.h"

#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/proc.h"
#include "common/ranges.h"
#include "common/status.h"

namespace wireup::pmi {
namespace {

constexpr unsigned kForkedWithoutExec = 0x40;  // The kernel's PF_FORKNOEXEC.
constexpr int kMaxCpus = 8192;                 // The most that a kernel can be built for.

}  // namespace

TaskCpus::~TaskCpus() {
  if (!processes_.empty()) munmap(processes_.data(), processes_.size_bytes());
}

absl::Status TaskCpus::Open(size_t tasks) {
  void* memory = mmap(nullptr, tasks * sizeof(std::atomic<pid_t>), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return ErrnoError("mmap");
  processes_ = {static_cast<std::atomic<pid_t>*>(memory), tasks};
  return absl::OkStatus();
}

void TaskCpus::EnterTask(int task) const { processes_[task] = getpid(); }

bool TaskCpus::IsStarting(int task) const {
  const pid_t process = processes_[task];
  if (process == 0) return true;
  const std::string stat = ReadProcFile(process, "stat");
  unsigned flags = 0;
  std::sscanf(stat.c_str() + (stat.rfind(')') + 1), " %*c %*d %*d %*d %*d %*d %u", &flags);
  return (flags & kForkedWithoutExec) != 0;
}

std::string TaskCpus::ListOf(int task) const {
  const pid_t process = processes_[task];
  std::array<cpu_set_t, kMaxCpus / CPU_SETSIZE> set = {};
  if (process == 0 || sched_getaffinity(process, sizeof set, set.data()) != 0) return "";
  std::vector<uint16_t> cpus;
  for (uint16_t cpu = 0; cpu < kMaxCpus; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof set, set.data())) cpus.push_back(cpu);
  }
  return FormatRanges(cpus);
}

}  // namespace wireup::pmi
