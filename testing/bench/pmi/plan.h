#ifndef WIREUP_TESTING_BENCH_PMI_PLAN_H_
#define WIREUP_TESTING_BENCH_PMI_PLAN_H_

#include <vector>

#include "testing/bench/pmi/experiment.h"

namespace wireup::bench {

std::vector<Row> Rows();
std::vector<Goal> Goals();

}  // namespace wireup::bench

#endif  // WIREUP_TESTING_BENCH_PMI_PLAN_H_
