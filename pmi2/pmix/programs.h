#ifndef WIREUP_PMI2_PMIX_PROGRAMS_H_
#define WIREUP_PMI2_PMIX_PROGRAMS_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace wireup::pmi {

// The programs of a job, as MPI_INFO_ENV describes them. Thread-compatible.
class Programs {
 public:
  struct Program {
    uint32_t first_rank = 0;
    uint32_t size = 0;
  };

  explicit Programs(const std::vector<int>& program_of_rank);

  const std::map<int, Program>& by_number() const { return by_number_; }
  uint32_t RankInProgram(uint32_t rank) const { return ranks_in_program_[rank]; }

  // One number for each program, as in "2 6".
  std::string Sizes() const { return List(&Program::size); }
  std::string FirstRanks() const { return List(&Program::first_rank); }

 private:
  std::string List(uint32_t Program::* field) const;

  std::map<int, Program> by_number_;
  std::vector<uint32_t> ranks_in_program_;
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_PMIX_PROGRAMS_H_
