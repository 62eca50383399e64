// The state that the parts of libpmi.so.0 share.

#ifndef WIREUP_PMI2_CLIENT_PMI1_LIBRARY_H_
#define WIREUP_PMI2_CLIENT_PMI1_LIBRARY_H_

#include "pmi2/client/message.h"
#include "pmi2/client/session.h"
#include "pmi2/client/text.h"

namespace wireup::pmi::client {

inline constexpr int kMaxSpaceNameBytes = 256;

// The layout of Slurm's PMI_keyval_t.
struct KeyValue {
  char* key;
  char* value;
};

struct Pmi1Library {
  Session session;

  // Set by init.
  int rank = 0;
  int size = 0;
  bool spawned = false;
  Text job_space;
  // The longest that a put takes, not counting the closing zero.
  int max_key_bytes = kMaxKeyBytes;
  int max_value_bytes = kMaxValueBytes;

  bool initialized() const { return session.state() != Session::State::kClosed; }
  bool alone() const { return session.state() == Session::State::kAlone; }
};

Pmi1Library& Pmi1();

// As PMI_KVS_Get.
int GetValue(std::string_view space, std::string_view key, char* value, int capacity);

// Drops the keys that only this process holds.
void ForgetLocalSpaces();

inline int GiveNumber(int number, int* out) {
  if (out == nullptr) return kInvalidArgument;
  *out = number;
  return kSuccess;
}

}  // namespace wireup::pmi::client

#endif  // WIREUP_PMI2_CLIENT_PMI1_LIBRARY_H_
