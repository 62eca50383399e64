// task/witness stands where task/cgroup would, which needs the machine's controllers. It notes each
// process that it is asked to count as the step's.

#include <sys/types.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>

#define DOES_NOTHING(hook) \
  int task_p_##hook() { return 0; }

extern "C" {
extern const char plugin_name[] = "witness";
extern const char plugin_type[] = "task/witness";
extern const uint32_t plugin_version = WITNESS_VERSION;

int init() { return 0; }
int fini() { return 0; }

// The hooks of all releases.
DOES_NOTHING(slurmd_batch_request)
DOES_NOTHING(slurmd_launch_request)
DOES_NOTHING(slurmd_suspend_job)
DOES_NOTHING(slurmd_resume_job)
DOES_NOTHING(pre_setuid)
DOES_NOTHING(pre_set_affinity)
DOES_NOTHING(set_affinity)
DOES_NOTHING(post_set_affinity)
DOES_NOTHING(pre_launch_priv)
DOES_NOTHING(pre_launch)
DOES_NOTHING(post_term)
DOES_NOTHING(post_step)
DOES_NOTHING(update_mem_limit)

int task_p_add_pid(pid_t pid) {
  FILE* file = std::fopen("/tmp/added", "ae");
  if (file == nullptr) return -1;
  std::fprintf(file, "%d by uid %u\n", pid, geteuid());
  return std::fclose(file);
}
}
