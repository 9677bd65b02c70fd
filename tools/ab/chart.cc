#include "tools/ab/chart.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace braid::ab {
namespace {

constexpr double kHeight = 300, kLeft = 56, kRight = 12, kTop = 10, kBottom = 28, kInset = 22;

struct Axis {
  double low = 0;
  double high = 1;
  bool logarithmic = false;
  std::vector<double> ticks;

  double place(double value) const {
    value = std::clamp(value, low, high);
    const double share =
        logarithmic ? std::log(value / low) / std::log(high / low) : (value - low) / (high - low);
    return kHeight - kBottom - share * (kHeight - kBottom - kTop);
  }
};

std::vector<double> evenTicks(double low, double high) {
  const double rough = (high - low) / 7;
  const double decade = std::pow(10, std::floor(std::log10(rough)));
  const double step = decade * (rough <= decade ? 1 : rough <= 2 * decade ? 2 : rough <= 5 * decade ? 5 : 10);
  std::vector<double> ticks;
  for (auto i = static_cast<int64_t>(std::ceil(low / step)); static_cast<double>(i) * step <= high; ++i) {
    ticks.push_back(static_cast<double>(i) * step);
  }
  return ticks;
}

std::vector<double> logarithmicTicks(double low, double high) {
  const double span = high / low;
  if (span < 4) return evenTicks(low, high);
  const std::vector<double> steps = span < 30    ? std::vector<double>{1, 1.5, 2, 3, 5, 7}
                                    : span < 500 ? std::vector<double>{1, 2, 5}
                                                 : std::vector<double>{1};
  std::vector<double> ticks;
  for (auto power = static_cast<int>(std::floor(std::log10(low))); power <= std::log10(high); ++power) {
    for (const double step : steps) {
      const double tick = step * std::pow(10, power);
      if (tick >= low && tick <= high) ticks.push_back(tick);
    }
  }
  return ticks;
}

Axis axisOf(const Chart& chart) {
  const bool isRatio = chart.scale == Scale::kRatio;
  double low = isRatio ? 0.97 : INFINITY, high = isRatio ? 1.03 : 0;
  for (const ChartLine& line : chart.lines) {
    for (const ChartPoint& point : line.points) {
      // A very wide interval runs off the chart rather than flatten it.
      constexpr double kReach = 1.6;
      low = std::min(low, point.high > 0 ? std::max(point.low, point.value / kReach) : point.value);
      high = std::max(high, std::clamp(point.high, point.value, point.value * kReach));
    }
  }
  if (chart.scale == Scale::kLinear) return {0, high * 1.08, false, evenTicks(0, high * 1.08)};
  const double room = std::max(std::pow(high / low, 0.06), 1.01);
  return {low / room, high * room, true, logarithmicTicks(low / room, high * room)};
}

std::string shortSize(uint64_t bytes) {
  auto amount = static_cast<double>(bytes);
  const char* unit = "B";
  for (const char* larger : {"KiB", "MiB", "GiB", "TiB"}) {
    if (amount < 1000) break;
    amount /= 1024;
    unit = larger;
  }
  return fmt::format("{:.3g} {}", amount, unit);
}

std::string tickText(double value) {
  if (value >= 1e6) return fmt::format("{:g}M", value / 1e6);
  return value >= 1e3 ? fmt::format("{:g}k", value / 1e3) : fmt::format("{:g}", value);
}

class Drawing {
 public:
  explicit Drawing(const Chart& chart) : chart_(chart), axis_(axisOf(chart)) {}

  std::string grid() const {
    std::string svg;
    const auto level = [&](const char* style, double value) {
      return fmt::format(R"(<path class="{}" d="M{} {:.1f}H{}"/>)", style, kLeft, axis_.place(value),
                         chart_.width - kRight);
    };
    for (const double tick : axis_.ticks) {
      svg += level("grid", tick) + fmt::format(R"(<text x="{}" y="{:.1f}" text-anchor="end">{}</text>)",
                                               kLeft - 8, axis_.place(tick) + 4, tickText(tick));
    }
    if (chart_.scale == Scale::kRatio) svg += level("even", 1);
    constexpr double kLabelWidth = 56;
    double free = 0;
    for (size_t i = 0; i < chart_.sizes.size(); ++i) {
      if (across(i) < free) continue;
      free = across(i) + kLabelWidth;
      svg += fmt::format(
          R"(<path class="grid" d="M{0:.1f} {1}V{2}"/><text x="{0:.1f}" y="{3}" text-anchor="middle">{4}</text>)",
          across(i), kTop, kHeight - kBottom, kHeight - 9, shortSize(chart_.sizes[i]));
    }
    return svg + "\n";
  }

  std::string line(size_t index) const {
    const ChartLine& line = chart_.lines[index];
    // Whiskers stand side by side.
    const auto lines = static_cast<double>(chart_.lines.size());
    const double shift = chart_.scale == Scale::kRatio
                             ? (static_cast<double>(index) - (lines - 1) / 2) * std::min(6.0, 36 / lines)
                             : 0;
    std::string path, marks;
    for (size_t i = 0; i < line.points.size(); ++i) {
      const ChartPoint& point = line.points[i];
      const double x = across(i) + shift, y = axis_.place(point.value);
      path += fmt::format("{}{:.1f} {:.1f}", i == 0 ? 'M' : 'L', x, y);
      if (point.high > 0) {
        marks += fmt::format(R"(<path class="whisker" d="M{:.1f} {:.1f}V{:.1f}"/>)", x,
                             axis_.place(point.low), axis_.place(point.high));
      }
      marks += fmt::format(R"(<circle{} cx="{:.1f}" cy="{:.1f}" r="3.5"><title>{}</title></circle>)",
                           point.hollow ? R"( class="hollow")" : "", x, y, escapeHtml(point.tip));
    }
    return fmt::format("<g class=\"{}\"><path class=\"line\" d=\"{}\"/>{}</g>\n", armClasses(line.arm), path,
                       marks);
  }

 private:
  double across(size_t size) const {
    const auto place = [&](size_t i) { return std::log(static_cast<double>(chart_.sizes[i])); };
    const double span = place(chart_.sizes.size() - 1) - place(0);
    const double share = span > 0 ? (place(size) - place(0)) / span : 0.5;
    return kLeft + kInset + share * (chart_.width - kLeft - kRight - 2 * kInset);
  }

  const Chart& chart_;
  const Axis axis_;
};

}  // namespace

std::string svgOf(const Chart& chart) {
  const Drawing drawing(chart);
  std::string svg = fmt::format(R"(<svg viewBox="0 0 {} {}" role="img" aria-label="{}">)", chart.width,
                                kHeight, escapeHtml(chart.title));
  svg += drawing.grid();
  for (size_t i = 0; i < chart.lines.size(); ++i) svg += drawing.line(i);
  return svg + "</svg>";
}

std::string armClasses(size_t arm) {
  constexpr size_t kColours = 7;  // Beside the baseline's.
  if (arm == 0) return "c0";
  return fmt::format("c{}{}", (arm - 1) % kColours + 1, arm > kColours ? " dashed" : "");
}

}  // namespace braid::ab
