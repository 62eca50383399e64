#include "testing/e2e/pmi2run/site.h"

#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace wireup::e2e {

Site::Site()
    : cluster_(cluster::Cluster::Create(
                   {.nodes = 3,
                    .cpus_per_node = 16,
                    .programs = {"pmi2/run/pmi2run", "testing/e2e/pmi2run/run_line.sh",
                                 "testing/e2e/pmi2run/show.sh"},
                    .libraries = {"testing/e2e/pmi2run/fake_affinity.so"}})
                   .value()) {
  const std::string sbatch = "sbatch -o /dev/null --nodelist=nid[00001-00002] ";
  Allocate("even", cluster_->node(0), sbatch + "-N2 --ntasks-per-node=4 --wrap");
  Allocate("uneven", cluster_->node(0), sbatch + "-N2 -n4 --wrap");
  Allocate("salloc", cluster_->login(), "salloc -N3 -n5 sh -c");
  places_["alone"] = {&cluster_->login()};
}

void Site::Allocate(const std::string& place, const cluster::Host& host,
                    const std::string& command) {
  const std::string file = absl::StrCat(cluster::kSharedDir, "/", place, ".env");
  allocations_.push_back(cluster_->login().Start(
      {"bash", "-c",
       absl::StrCat(command, " 'env >", file, ".new; mv ", file, ".new ", file, "; sleep 1d'")}));
  ASSERT_TRUE(cluster::WaitUntil([&] { return !host.ReadFile(file).empty(); }))
      << allocations_.back().err();
  places_[place] = {&host, absl::StrSplit(host.ReadFile(file), '\n', absl::SkipEmpty())};
}

cluster::Result Site::Run(const std::string& place, const std::string& launcher,
                          const std::string& family, const std::string& line) const {
  const auto& [host, environment] = places_.at(place);
  return host->Run(
      {"run_line.sh", absl::StrCat(cluster::kSharedDir, "/", place), launcher, family, line},
      {.environment = environment});
}

}  // namespace wireup::e2e
