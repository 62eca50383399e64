#include "pmi2/pmix/programs.h"

#include "absl/strings/str_cat.h"

namespace wireup::pmi {

Programs::Programs(const std::vector<int>& program_of_rank) {
  for (uint32_t rank = 0; rank < program_of_rank.size(); ++rank) {
    Program& program = by_number_.try_emplace(program_of_rank[rank], Program{rank}).first->second;
    ranks_in_program_.push_back(program.size++);
  }
}

std::string Programs::List(uint32_t Program::* field) const {
  std::string text;
  for (const auto& [number, program] : by_number_) {
    absl::StrAppend(&text, text.empty() ? "" : " ", program.*field);
  }
  return text;
}

}  // namespace wireup::pmi
