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
  const size_t dash = job.rfind('-');
  uint64_t spawn = 0;
  if (job == first_job_ || dash == absl::string_view::npos ||
      !absl::SimpleAtoi(job.substr(dash + 1), &spawn)) {
    return absl::StrCat(kPrefix, job, "@1");
  }
  return absl::StrCat(kPrefix, job.substr(0, dash), "@", spawn + 1);
}

std::optional<std::string> Namespaces::JobOf(absl::string_view name) const {
  absl::string_view rest = name;
  const bool is_ours = absl::ConsumePrefix(&rest, kPrefix);
  const size_t at = rest.rfind('@');
  uint64_t number = 0;
  if (!is_ours || at == absl::string_view::npos ||
      !absl::SimpleAtoi(rest.substr(at + 1), &number) || number == 0) {
    return std::nullopt;
  }
  std::string job(rest.substr(0, at));
  if (number > 1) absl::StrAppend(&job, "-", number - 1);
  if (OfJob(job) != name) return std::nullopt;
  return job;
}

}  // namespace wireup::pmi
