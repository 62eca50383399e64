// The plain types that a launcher uses to describe a job to the PMI agent library.

#ifndef WIREUP_JOB_H_
#define WIREUP_JOB_H_

#include <sys/wait.h>

#include <cstdint>
#include <string>
#include <vector>

namespace wireup::pmi {

// The ranks that one NodeAgent serves.
struct NodeLayout {
  std::string name;
  std::vector<int> ranks;
};

// How many tasks a node has room for, those of the job itself included.
struct NodeSlots {
  std::string name;
  int count = 0;
};

// How a job behaves. A job that it spawns behaves alike.
struct JobPolicy {
  // How many children a node has in the tree of fences, from 2 to 1,024.
  int tree_width = 32;
  // After this long in one fence, the missing ranks are reported. 0 is never.
  int fence_warning_seconds = 60;
  // After this long in one fence, the job is ended. 0 is never.
  int fence_timeout_seconds = 0;
  int spawn_timeout_seconds = 60;
  // Whether a rank that ends between init and finalize, or a lost node, ends the job even if no
  // fence needs it.
  bool end_on_early_exit = true;
  // Whether a spawn may use more slots than there are.
  bool oversubscribe = false;
  // Whether PMI-1 clients are offered PMI-1.2.
  bool group_barriers = false;
  // Whether each request and reply is reported.
  bool trace = false;
  // Whether PMI-2 clients are told to be verbose.
  bool verbose = false;
};

struct JobSpec {
  std::string id;  // At most 63 bytes, with no space in it.
  // Together they hold each rank from 0 up once.
  std::vector<NodeLayout> nodes;
  // Where spawned jobs may run. Their sum is the universe size, if that is more than the ranks.
  std::vector<NodeSlots> slots;
  JobPolicy policy;
};

struct TaskPlace {
  int rank = 0;
  int appnum = 0;  // Which of the job's programs it runs.
};

// Both ends belong to it. {0, 0} lets the kernel choose.
struct PortRange {
  uint16_t first = 0;
  uint16_t last = 0;
};

// The exit status that a shell shows for a result of waitpid.
inline int ShellStatus(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

}  // namespace wireup::pmi

#endif  // WIREUP_JOB_H_
