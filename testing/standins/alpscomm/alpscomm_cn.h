/* A stand-in for Cray's alpscomm_cn.h, inferred from how Slurm calls it. It is not the vendor's
 * header: code built against it must not rely on a member order, an exact type or a value.
 *
 * Each call returns 1 for success. It may set `*err` in any case, which the caller frees. */

#ifndef WIREUP_TESTING_STANDINS_ALPSCOMM_ALPSCOMM_CN_H_
#define WIREUP_TESTING_STANDINS_ALPSCOMM_ALPSCOMM_CN_H_

#include <netinet/in.h>
#include <stdint.h>

#define CRAY_IAA_INFO_FILE_ENV "STANDIN_IAA_FILE"

enum { ALPSC_NET_PERF_CTR_NONE = 70, ALPSC_NET_PERF_CTR_BLADE, ALPSC_NET_PERF_CTR_SYSTEM };

typedef struct {
  int* nodeCpuArray;
  int* peCmdMapArray;
  int* peNidArray;
  int firstPeHere;
  int peDepth;
  int pesHere;
  int totalPEs;
} alpsc_peInfo_t;

typedef struct {
  int tAddr;
  int tIndex;
  int tLen;
  int targ;
} alpsc_branchInfo_t;

int alpsc_attach_cncu_container(char** err, uint32_t job, uint64_t container);
int alpsc_configure_nic(char** err, int exclusive, int cpu_percent, int memory_percent,
                        uint64_t container, int cookie_count, const char** cookies, int* ptag_count,
                        int** ptags, void* unused);
int alpsc_write_iaa_info(char** err, const char* path, int cookie_count, const char** cookies,
                         int ptag_count, int* ptags, alpsc_peInfo_t* placement);
int alpsc_write_placement_file(char** err, uint64_t apid, int command, alpsc_peInfo_t* placement,
                               int control_nid, struct sockaddr_in control, int branch_count,
                               alpsc_branchInfo_t* branches);
int alpsc_set_perf_ctr_perms(char** err, uint64_t container, int level);
int alpsc_establish_GPU_mps_def_state(char** err);
int alpsc_pre_launch_GPU_mps(char** err, int on);
int alpsc_post_launch_GPU_mps(char** err, int on);
int alpsc_pre_suspend(char** err, uint64_t container, int* ptags, int count, int milliseconds);
int alpsc_post_suspend(char** err, uint64_t container);
int alpsc_pre_resume(char** err, uint64_t container, int* ptags, int count);
int alpsc_post_resume(char** err, uint64_t container);
int alpsc_flush_lustre(char** err);

#endif /* WIREUP_TESTING_STANDINS_ALPSCOMM_ALPSCOMM_CN_H_ */
