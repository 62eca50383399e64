#ifndef WIREUP_TESTING_CLUSTER_SHARED_CLUSTER_H_
#define WIREUP_TESTING_CLUSTER_SHARED_CLUSTER_H_

#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <utility>

#include "testing/cluster/cluster.h"

namespace wireup::cluster {

// A cluster that tests use in turn. Each finds it idle: Slurm passes over a node on which the last
// test's job is still ending.
class SharedCluster {
 public:
  // An error ends the test program.
  explicit SharedCluster(absl::StatusOr<std::unique_ptr<Cluster>> created) {
    if (!created.ok()) {
      std::cerr << created.status() << "\n";
      std::abort();
    }
    cluster_ = *std::move(created);
  }

  Cluster& Get() {
    const testing::TestInfo* test = testing::UnitTest::GetInstance()->current_test_info();
    if (user_.exchange(test) != test) {
      EXPECT_EQ(cluster_->WaitUntilIdle(), absl::OkStatus());
    }
    return *cluster_;
  }

 private:
  std::unique_ptr<Cluster> cluster_;
  std::atomic<const testing::TestInfo*> user_ = nullptr;
};

}  // namespace wireup::cluster

#endif  // WIREUP_TESTING_CLUSTER_SHARED_CLUSTER_H_
