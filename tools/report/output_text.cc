#include <fmt/core.h>

#include "tools/report/output.h"
#include "tools/report/summary.h"

namespace braid::tools::report {

std::string textOf(const Report& report) {
  constexpr size_t kMaxRows = 64;
  const std::vector<Finding>& findings = report.findings;
  std::string text = findings.empty() ? noCulpritText(report.job) + "\n" : "";
  for (size_t index = 0; index < std::min(findings.size(), kMaxFindingsShown); ++index) {
    const Finding& finding = findings[index];
    text += fmt::format("{}: {}\n  {}.\n", index == 0 ? "Likely culprit" : "Also", finding.culprit,
                        finding.evidence);
    if (!finding.collective.empty() && finding.cause != "mismatch")
      text += fmt::format("  The collective: {}.\n", finding.collective);
  }
  if (findings.size() > kMaxFindingsShown)
    text += fmt::format("--json has {} more.\n", findings.size() - kMaxFindingsShown);

  text += fmt::format("\n{}\n", report.life.sentence);
  if (const std::string missing = missingRanksText(report.job); !missing.empty()) text += missing + "\n";
  text += "\n";
  for (const std::string& line : linesOf(rowsOf(report, kMaxRows))) text += line + "\n";
  if (const size_t all = report.job.processes().size(); all > kMaxRows)
    text += fmt::format("and {} more\n", all - kMaxRows);
  return text;
}

}  // namespace braid::tools::report
