#ifndef WIREUP_TESTING_BENCH_SCALING_PLOT_H_
#define WIREUP_TESTING_BENCH_SCALING_PLOT_H_

#include <string>
#include <vector>

namespace wireup::bench {

struct Series {
  std::string name;
  std::vector<double> values;  // Positive, one for each x.
};

struct Panel {
  std::string title;
  std::vector<Series> series;  // One or two.
};

// An SVG picture of the panels side by side, with logarithmic axes.
std::string Plot(const std::string& caption, const std::vector<double>& xs,
                 const std::vector<Panel>& panels);

}  // namespace wireup::bench

#endif  // WIREUP_TESTING_BENCH_SCALING_PLOT_H_
