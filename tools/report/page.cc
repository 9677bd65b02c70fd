#include "tools/common/html.h"
#include "tools/common/terminal.h"
#include "tools/report/charts.h"
#include "tools/report/output.h"
#include "tools/report/summary.h"

namespace braid::tools::report {
namespace {

constexpr size_t kMaxRowsOnAPage = 4096;
constexpr const char* kPageStyle = R"(
:root { color-scheme: light dark; --paper: #fff; --ink: #1c2128; --quiet: #59636e; --rule: #dfe3e8; --panel: #f5f7f9;
  --good: #116932; --bad: #c62828; --note: #e07000; --calm: #14599c }
@media (prefers-color-scheme: dark) { :root { --quiet: #9aa5b1; --paper: #14181d; --ink: #e4e8ec; --rule: #30373f;
  --panel: #1d232a; --good: #5fd38a; --bad: #ff6b60 } svg { background: #fff; --quiet: #59636e; --rule: #dfe3e8 } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper); max-width: 1040px;
  margin: 0 auto; padding: 24px 20px 48px; overflow-wrap: break-word }
h1 { font-size: 24px; margin: 0 } h2 { font-size: 18px; margin: 32px 0 4px } p { margin: 6px 0 }
.quiet, th { color: var(--quiet) } .culprit { color: var(--bad); font-weight: 600 } .trouble { color: var(--note) }
.box { background: var(--panel); border-left: 4px solid var(--bad); padding: 8px 14px; margin: 10px 0 }
.box.healthy { border-color: var(--good) }
svg { display: block; width: 100% } text { font-size: 12px; fill: var(--quiet) } rect { shape-rendering: crispEdges }
.calm { fill: var(--calm) } .bad { fill: var(--bad) } .note { fill: var(--note) } .small { fill: var(--quiet) }
.frame { fill: none; stroke: var(--rule) }
.scroll { overflow-x: auto } table { border-collapse: collapse; width: 100%; font-size: 14px }
th, td { padding: 3px 8px; border-bottom: 1px solid var(--rule); text-align: right; white-space: nowrap }
tr > :first-child, tr > :last-child { text-align: left } td:last-child { white-space: normal }
)";

std::string findingsOf(const Report& report) {
  if (report.findings.empty())
    return fmt::format("<p class=\"box healthy\">{}</p>\n", noCulpritText(report.job));
  std::string html;
  for (size_t index = 0; index < std::min(report.findings.size(), kMaxFindingsShown); ++index) {
    const Finding& finding = report.findings[index];
    html += fmt::format("<p class=\"box\"><b>{}: {}</b><br>{}.", index == 0 ? "Likely culprit" : "Also",
                        escapeHtml(finding.culprit), escapeHtml(finding.evidence));
    if (!finding.collective.empty() && finding.cause != "mismatch")
      html += fmt::format("<br>The collective: {}.", escapeHtml(finding.collective));
    html += "</p>\n";
  }
  return html;
}

std::string tableOf(const Report& report) {
  std::string html = "<div class=\"scroll\"><table><tr>";
  for (const char* title : Row::kTitles) html += fmt::format("<th>{}</th>", title);
  html += "</tr>\n";
  for (const Row& row : rowsOf(report, kMaxRowsOnAPage)) {
    html += row.isCulprit ? "<tr class=\"culprit\">" : row.isInTrouble ? "<tr class=\"trouble\">" : "<tr>";
    for (const std::string& cell : row.cells) html += fmt::format("<td>{}</td>", escapeHtml(cell));
    html += "</tr>\n";
  }
  return html + "</table></div>\n";
}

std::string skippedOf(const Report& report) {
  std::string html;
  for (const auto& [file, why] : report.skipped)
    html += fmt::format("<li>{}: {}</li>\n", escapeHtml(asText(file)), escapeHtml(asText(why)));
  return html.empty() ? "" : "<h2>Skipped files</h2>\n<ul>" + html + "</ul>\n";
}

}  // namespace

std::string pageOf(const Report& report) {
  return fmt::format(R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>Braid report {}</title><style>{}</style></head><body>
<h1>Braid report</h1>
<p class="quiet">{} {}</p>
{}<h2>Timeline</h2>
{}
<h2>Links, rank by rank</h2>
{}
<h2>Ranks</h2>
{}{}</body></html>
)",
                     escapeHtml(report.job.name()), kPageStyle, escapeHtml(report.life.sentence),
                     missingRanksText(report.job), findingsOf(report), timelineOf(report.job),
                     heatMapOf(report.job), tableOf(report), skippedOf(report));
}

}  // namespace braid::tools::report
