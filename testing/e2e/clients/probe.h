// What the two probes share. A probe is linked against Slurm's own library, checks what each call
// returns, and prints "ok" from every rank that found nothing wrong.

#ifndef WIREUP_TESTING_E2E_CLIENTS_PROBE_H_
#define WIREUP_TESTING_E2E_CLIENTS_PROBE_H_

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <initializer_list>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#define REQUIRE(condition) ::wireup::probe::Require(condition, __LINE__, #condition)

namespace wireup::probe {

inline void Require(bool condition, int line, const char* text) {
  if (condition) return;
  std::fprintf(stderr, "line %d: not true: %s\n", line, text);
  std::_Exit(1);
}

inline std::string Numbered(const char* name, int number) { return name + std::to_string(number); }

// Values that Slurm's servers cut or lose.
inline std::vector<std::string> AwkwardValues(int longest) {
  return {";a;;b;",      "k=v rc=1", " two  spaces -",
          "line\nbreak", "\xc3\xa9", std::string(longest, 'x')};
}

inline bool IsMapped(std::string_view name) {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find(name) != std::string::npos) return true;
  }
  return false;
}

template <typename Work>
void OnFourThreads(const Work& work) {
  const std::jthread threads[] = {std::jthread(work, 0), std::jthread(work, 1),
                                  std::jthread(work, 2), std::jthread(work, 3)};
}

struct Scenario {
  std::string_view name;
  void (*run)();
};

// Runs those that the arguments name, in their order.
inline void RunScenarios(char** arguments, std::initializer_list<Scenario> scenarios) {
  for (; *arguments != nullptr; ++arguments) {
    int matches = 0;
    for (const Scenario& scenario : scenarios) {
      if (scenario.name != *arguments) continue;
      scenario.run();
      ++matches;
    }
    REQUIRE(matches == 1);
  }
}

// The scenarios "shared" and "wire", which say how this process must be reading.
inline void RequireSharedStore() { REQUIRE(IsMapped("/memfd:wireup-store")); }
inline void RequireWire() { REQUIRE(!IsMapped("/memfd:wireup-store")); }

}  // namespace wireup::probe

#endif  // WIREUP_TESTING_E2E_CLIENTS_PROBE_H_
