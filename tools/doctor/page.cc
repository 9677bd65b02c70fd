#include "tools/doctor/page.h"

#include <algorithm>

namespace braid::doctor {

void addFindings(std::vector<Finding> findings, Page& page) {
  constexpr const char* kLabels[] = {"ERROR", "WARNING", "NOTE"};
  std::ranges::stable_sort(findings, {}, &Finding::severity);
  if (!findings.empty()) page.heading("Findings");
  for (const Finding& finding : findings) {
    page.line("  {:<9}{} [{}{}]", kLabels[static_cast<size_t>(finding.severity)], finding.message, finding.id,
              finding.unconfirmed ? ", unconfirmed" : "");
    page.line("  {:<9}Fix: {}", "", finding.fix);
  }
}

std::string formatTally(const std::vector<Finding>& findings) {
  const auto count = [&](Severity severity) {
    return std::ranges::count(findings, severity, &Finding::severity);
  };
  return counted(count(Severity::kError), "error") + ", " + counted(count(Severity::kWarning), "warning") +
         ", " + counted(count(Severity::kNote), "note");
}

}  // namespace braid::doctor
