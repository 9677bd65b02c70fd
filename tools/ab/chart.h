// A figure against message size, as inline SVG. The page's style sheet colours it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tools/common/html.h"

namespace braid::ab {

struct ChartPoint {
  double value = 0;
  double low = 0;  // Of a whisker, if `high` is not 0.
  double high = 0;
  bool hollow = false;
  std::string tip;
};

struct ChartLine {
  size_t arm = 0;
  std::vector<ChartPoint> points;  // One for each size.
};

enum class Scale { kLinear, kLogarithmic, kRatio };

struct Chart {
  std::string title;
  Scale scale = Scale::kLinear;
  double width = 0;
  std::vector<uint64_t> sizes;
  std::vector<ChartLine> lines;
};

std::string svgOf(const Chart& chart);

// The classes that give an arm its colour and dashes.
std::string armClasses(size_t arm);

using tools::escapeHtml;

}  // namespace braid::ab
