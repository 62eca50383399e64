// A stand-in for the interface of IBM's libntbl, written from the way that Slurm called it. Types,
// the order of members and the values of the first constants are arbitrary, on purpose.

#ifndef WIREUP_TESTING_STANDINS_NTBL_NTBL_H_
#define WIREUP_TESTING_STANDINS_NTBL_NTBL_H_

#include <stdint.h>
#include <sys/types.h>

#define NTBL_VERSION 731
#define DESCLEN 80

enum CLEAN_OPTION { NEVER_KILL = 40, ALWAYS_KILL };

enum {
  NTBL_SUCCESS,
  NTBL_EINVAL,
  NTBL_EPERM,
  NTBL_EIOCTL,
  NTBL_EADAPTER,
  NTBL_ESYSTEM,
  NTBL_EMEM,
  NTBL_ELID,
  NTBL_EIO,
  NTBL_UNLOADED_STATE,
  NTBL_LOADED_STATE,
  NTBL_DISABLED_STATE,
  NTBL_ACTIVE_STATE,
  NTBL_BUSY_STATE,
  NTBL_NO_RDMA_AVAIL,
};

typedef struct {
  uint16_t window_id;
  uint16_t task_id;
  uint16_t lid;
} NTBL;

typedef struct {
  uint16_t* window_list;
  uint64_t avail_adapter_memory;
  uint16_t network_id;
  uint64_t min_window_memory;
  uint32_t lid;
  uint64_t max_window_memory;
  uint16_t window_count;
} ADAPTER_RESOURCES;

struct NTBL_STATUS {
  int rc;
  uint16_t window_id;
  struct NTBL_STATUS* next;
};

int ntbl_version(void);
int ntbl_adapter_resources(int version, char* adapter, ADAPTER_RESOURCES* resources);
int ntbl_status_adapter(int version, char* adapter, int* count, struct NTBL_STATUS** list);
int ntbl_query_window(int version, char* adapter, uint16_t window, int* status);
int ntbl_load_table(int version, char* adapter, uint64_t network_id, uid_t uid, pid_t pid,
                    uint16_t key, char* description, unsigned long long* window_memory, int count,
                    NTBL** entries);
int ntbl_load_table_rdma(int version, char* adapter, uint64_t network_id, uid_t uid, pid_t pid,
                         uint16_t key, char* description, unsigned bulk, unsigned context_blocks,
                         int count, NTBL** entries);
int ntbl_unload_window(int version, char* adapter, uint16_t key, uint16_t window);
int ntbl_clean_window(int version, char* adapter, enum CLEAN_OPTION option, uint16_t window);
int ntbl_rdma_jobs(int version, char* adapter, unsigned* count, unsigned** keys);

#endif  // WIREUP_TESTING_STANDINS_NTBL_NTBL_H_
