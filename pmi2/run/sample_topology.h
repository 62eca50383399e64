#ifndef WIREUP_PMI2_RUN_SAMPLE_TOPOLOGY_H_
#define WIREUP_PMI2_RUN_SAMPLE_TOPOLOGY_H_

#include <memory>
#include <string>
#include <vector>

#include "pmi2/run/mappers.h"

namespace wireup::pmi2run {

// For tests: each node has two packages of two cores of two threads, numbered in that order.
inline Topologies SampleTopologies(const std::vector<std::string>& nodes) {
  constexpr int kThreads = 8;
  proto::Topology description;
  for (int cpu = 0; cpu < kThreads; ++cpu) description.add_cpus(cpu);
  for (const int width : {1, 2, 2, 2, 4, 4, 4, 8}) {  // Of each Part.
    proto::Topology::Parts& parts = *description.add_kinds();
    for (int begin = 0; begin < kThreads; begin += width) {
      parts.add_bounds(begin);
      parts.add_bounds(begin + width);
    }
  }
  const auto topology = std::make_shared<Topology>(Topology::From(description).value());
  Topologies topologies;
  for (const std::string& node : nodes) topologies[node] = topology;
  return topologies;
}

}  // namespace wireup::pmi2run

#endif  // WIREUP_PMI2_RUN_SAMPLE_TOPOLOGY_H_
