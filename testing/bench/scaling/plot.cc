#include "testing/bench/scaling/plot.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"

namespace wireup::bench {
namespace {

constexpr int kPanelWidth = 220;
constexpr int kHeight = 290;
constexpr int kLeft = 52;
constexpr int kRight = 195;
constexpr int kTop = 36;
constexpr int kBottom = 206;
constexpr const char* kColours[] = {"#1f6fb2", "#c8551b"};

// Whole decades, laid over a stretch of pixels.
struct Axis {
  Axis(const std::vector<double>& values, int from, int to)
      : first(static_cast<int>(std::floor(std::log10(std::ranges::min(values))))),
        last(
            std::max(first + 1, static_cast<int>(std::ceil(std::log10(std::ranges::max(values)))))),
        from(from),
        to(to) {}

  double At(double value) const {
    return from + (to - from) * (std::log10(value) - first) / (last - first);
  }

  int first, last, from, to;
};

std::string Text(double x, double y, const char* anchor, absl::string_view text,
                 const char* colour = "#222") {
  return absl::StrFormat("<text x='%.0f' y='%.0f' text-anchor='%s' fill='%s'>%s</text>\n", x, y,
                         anchor, colour, text);
}

std::string Draw(const std::vector<double>& xs, const Panel& panel) {
  std::vector<double> all;
  for (const Series& series : panel.series) {
    all.insert(all.end(), series.values.begin(), series.values.end());
  }
  const Axis x(xs, kLeft, kRight);
  const Axis y(all, kBottom, kTop);
  std::string svg = Text((kLeft + kRight) / 2.0, 20, "middle", panel.title);
  for (int decade = y.first; decade <= y.last; ++decade) {
    const double value = std::pow(10, decade);
    absl::StrAppendFormat(&svg, "<path d='M%d %.0fH%d' stroke='#ddd'/>\n", kLeft, y.At(value),
                          kRight);
    svg += Text(kLeft - 5, y.At(value) + 4, "end", absl::StrFormat("%g", value));
  }
  for (const double value : xs) {
    svg += Text(x.At(value), kBottom + 16, "middle", absl::StrFormat("%g", value));
  }
  for (size_t index = 0; index < panel.series.size(); ++index) {
    const Series& series = panel.series[index];
    absl::StrAppendFormat(&svg, "<polyline fill='none' stroke-width='2' stroke='%s' points='",
                          kColours[index]);
    for (size_t i = 0; i < xs.size(); ++i) {
      absl::StrAppendFormat(&svg, "%.0f,%.0f ", x.At(xs[i]), y.At(series.values[i]));
    }
    svg += "'/>\n" + Text(index == 0 ? kLeft : kRight, kBottom + 38, index == 0 ? "start" : "end",
                          series.name, kColours[index]);
  }
  return svg;
}

}  // namespace

std::string Plot(const std::string& caption, const std::vector<double>& xs,
                 const std::vector<Panel>& panels) {
  const size_t width = panels.size() * kPanelWidth;
  std::string svg = absl::StrFormat(
      "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 %d %d' font-family='sans-serif' "
      "font-size='12'>\n<rect width='100%%' height='100%%' fill='white'/>\n",
      width, kHeight);
  for (size_t i = 0; i < panels.size(); ++i) {
    absl::StrAppendFormat(&svg, "<g transform='translate(%d)'>\n%s</g>\n", i * kPanelWidth,
                          Draw(xs, panels[i]));
  }
  return svg + Text(static_cast<double>(width) / 2, kHeight - 14, "middle", caption) + "</svg>\n";
}

}  // namespace wireup::bench
