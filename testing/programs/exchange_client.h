// The PMI client under the checked exchange. Each exchange_*.cc file defines these for one API.

#ifndef WIREUP_TESTING_PROGRAMS_EXCHANGE_CLIENT_H_
#define WIREUP_TESTING_PROGRAMS_EXCHANGE_CLIENT_H_

#include <cstdio>
#include <cstdlib>
#include <string>

namespace wireup::programs {

inline constexpr int kMaxValueBytes = 1024;

struct Place {
  int rank = 0;
  int size = 0;
};

// Each of these ends the process if it fails.
Place Init();
void Put(const std::string& key, const std::string& value);
void Fence();
void Get(int owner, const std::string& key, std::string& value);
void Finalize();

inline void Check(int result, const char* call, const std::string& key = "") {
  if (result == 0) return;
  std::fprintf(stderr, "%s(%s) failed with %d\n", call, key.c_str(), result);
  std::_Exit(1);
}

}  // namespace wireup::programs

#endif  // WIREUP_TESTING_PROGRAMS_EXCHANGE_CLIENT_H_
