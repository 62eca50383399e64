#ifndef WIREUP_TESTING_E2E_PMI2RUN_GRAMMAR_H_
#define WIREUP_TESTING_E2E_PMI2RUN_GRAMMAR_H_

#include <map>
#include <random>
#include <string>
#include <vector>

namespace wireup::e2e {

// Makes random text from rules. Immutable.
class Grammar {
 public:
  // Each rule is "NAME = CHOICE | CHOICE", and "<NAME>" in a choice stands for one of NAME's
  // choices. Rules with the same name add up.
  explicit Grammar(const std::vector<std::string>& rules);

  // The same on every system, for the same `random`.
  std::string Expand(const std::string& name, std::mt19937& random) const;

 private:
  std::map<std::string, std::vector<std::string>> choices_;
};

}  // namespace wireup::e2e

#endif  // WIREUP_TESTING_E2E_PMI2RUN_GRAMMAR_H_
