#include "pmi2/pmix/names.h"

#include <cstdint>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace wireup::pmi {
namespace {

constexpr char kPrefix[] = "wireup.";

}  // namespace

Namespaces::Namespaces(const proto::Job& job)
    : first_job_(job.has_spawn() ? job.id().substr(0, job.id().rfind('-')) : job.id()) {}

std::string Namespaces::OfJob(absl::string_view job) const {
  uint64_t spawn = 0;
  const bool is_spawned =
      absl::ConsumePrefix(&job, first_job_ + "-") && absl::SimpleAtoi(job, &spawn);
  return absl::StrCat(kPrefix, first_job_, "@", is_spawned ? spawn + 1 : 1);
}

std::optional<std::string> Namespaces::JobOf(absl::string_view name) const {
  uint64_t number = 0;
  if (!absl::ConsumePrefix(&name, absl::StrCat(kPrefix, first_job_, "@")) ||
      !absl::SimpleAtoi(name, &number) || number == 0 || name != absl::StrCat(number)) {
    return std::nullopt;
  }
  return number == 1 ? first_job_ : absl::StrCat(first_job_, "-", number - 1);
}

}  // namespace wireup::pmi
