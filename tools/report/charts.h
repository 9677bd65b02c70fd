// The page's two figures, as SVG. Where there are many ranks, neighbours share a row.
#pragma once

#include "tools/report/job.h"

namespace braid::tools::report {

// Each with its caption.
std::string timelineOf(const Job& job);
std::string heatMapOf(const Job& job);

}  // namespace braid::tools::report
