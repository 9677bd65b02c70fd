#pragma once

#include "tools/report/report.h"

namespace braid::tools::report {

std::string textOf(const Report& report);
std::string jsonOf(const Report& report);
// One page that needs no other file.
std::string pageOf(const Report& report);
// In the JSON trace format that Perfetto opens.
std::string traceOf(const Job& job);

// Redraws the terminal until a signal comes.
void watch(const std::vector<std::string>& folders);

}  // namespace braid::tools::report
