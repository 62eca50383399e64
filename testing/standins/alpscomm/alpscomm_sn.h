/* A stand-in for Cray's alpscomm_sn.h, inferred from how Slurm calls it. It is not the vendor's
 * header: code built against it must not rely on an exact type.
 *
 * Each call returns 0 for success. It may set `*err` in any case, which the caller frees. */

#ifndef WIREUP_TESTING_STANDINS_ALPSCOMM_ALPSCOMM_SN_H_
#define WIREUP_TESTING_STANDINS_ALPSCOMM_ALPSCOMM_SN_H_

#include <stdint.h>

int alpsc_lease_cookies(char** err, const char* owner, uint64_t domain, int32_t seconds,
                        const int32_t* nids, int32_t nid_count, int32_t cookie_count,
                        char*** cookies, int32_t** ids);
int alpsc_set_cookie_lease(char** err, const int32_t* ids, int32_t count, int32_t seconds);
int alpsc_release_cookies(char** err, const int32_t* ids, int32_t count);

#endif /* WIREUP_TESTING_STANDINS_ALPSCOMM_ALPSCOMM_SN_H_ */
