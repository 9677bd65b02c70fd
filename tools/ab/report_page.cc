#include <fmt/core.h>

#include <algorithm>

#include "tools/ab/chart.h"
#include "tools/ab/report.h"
#include "tools/ab/vetting.h"
#include "tools/common/byte_size.h"

namespace braid::ab {
namespace {

constexpr const char* kStyle = R"(
:root { color-scheme: light dark; --paper: #fff; --ink: #1c2128; --quiet: #59636e; --rule: #dfe3e8; --panel: #f5f7f9;
  --good: #116932; --bad: #b3261e; --note: #9a6700 }
@media (prefers-color-scheme: dark) { :root { --paper: #14181d; --ink: #e4e8ec; --quiet: #9aa5b1; --rule: #30373f;
  --panel: #1d232a; --good: #5fd38a; --bad: #ff8a80; --note: #e3b341 } }
.c0 { --arm: #7d8590 } .c1 { --arm: #1f7fd1 } .c2 { --arm: #e07000 } .c3 { --arm: #009e73 }
.c4 { --arm: #cc62a2 } .c5 { --arm: #8a63d2 } .c6 { --arm: #b59a00 } .c7 { --arm: #2fb4cf }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper); max-width: 1040px;
  margin: 0 auto; padding: 24px 20px 48px; overflow-wrap: break-word }
h1 { font-size: 24px; margin: 0 0 4px } h2 { font-size: 18px; margin: 36px 0 8px }
p { margin: 6px 0 } .quiet, figcaption span { color: var(--quiet) } code { font-size: 13px; overflow-wrap: anywhere }
.box { background: var(--panel); border-left: 4px solid var(--arm, var(--note)); padding: 8px 14px; margin: 8px 0 }
.box b { flex: 0 0 8em } .box:has(b) { display: flex } .note { white-space: pre-wrap; font-size: 14px }
.faster { color: var(--good) } .slower { color: var(--bad) } td.faster, td.slower { font-weight: 600 }
.key { white-space: nowrap; margin-right: 14px; display: inline-block }
.key::before { content: ""; display: inline-block; width: 20px; margin-right: 6px; vertical-align: middle;
  border-top: 3px solid var(--arm) } .key.dashed::before { border-top-style: dashed }
.scroll { overflow-x: auto } table { border-collapse: collapse; width: 100%; font-size: 14px; margin: 8px 0 }
th, td { padding: 4px 10px; border-bottom: 1px solid var(--rule); text-align: left; vertical-align: top }
th { color: var(--quiet); font-weight: 600 } tfoot td { background: var(--panel) }
.figures th, .figures td { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums }
summary { cursor: pointer; margin-top: 10px }
figure { margin: 12px 0 } figcaption { font-weight: 600; font-size: 14px } figcaption span { font-weight: 400 }
.pair { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(400px, 100%), 1fr)); gap: 0 24px }
svg { display: block; width: 100% } .wide svg { min-width: 720px } svg text { font-size: 12px; fill: var(--quiet) }
svg path { fill: none } .grid { stroke: var(--rule) } .even { stroke: var(--quiet); stroke-width: 1.5 }
.line { stroke: var(--arm); stroke-width: 2 } .dashed .line { stroke-dasharray: 6 4 }
.whisker { stroke: var(--arm); stroke-width: 5; opacity: .35 }
circle { fill: var(--arm); stroke: var(--arm); stroke-width: 1.5 } circle.hollow { fill: var(--paper) }
.dots { width: 320px; margin: 3px 0 0 auto } .dots circle { fill-opacity: .4 }
svg:has(g:hover) g:not(:hover) { opacity: .25 }
)";

std::string keyOf(const Experiment& experiment, size_t arm) {
  return fmt::format(R"(<span class="key {}">{}</span>)", armClasses(arm),
                     escapeHtml(experiment.arms[arm].name));
}

std::string toneOf(std::string_view verdict) {
  return verdict == "faster" || verdict == "slower" ? fmt::format(R"( class="{}")", verdict) : "";
}

std::string summaryOf(const Experiment& experiment, const Comparison& comparison) {
  std::string html = fmt::format("<p class=\"quiet\">{}</p>\n", escapeHtml(methodOf(experiment, comparison)));
  for (size_t arm = 1; arm < experiment.arms.size(); ++arm) {
    const std::string_view verdict = verdictOf(comparison, arm);
    html += fmt::format("<p class=\"box {}\"><b{}>{}</b> {}</p>\n", armClasses(arm), toneOf(verdict), verdict,
                        escapeHtml(conclusionOf(experiment, comparison, arm)));
  }
  for (const std::string& note : experiment.notes)
    html += fmt::format("<p class=\"box note\">Note: {}</p>\n", escapeHtml(note));
  return html;
}

std::string armsOf(const Experiment& experiment) {
  std::string html = "<h2>What ran</h2>\n";
  if (experiment.interleaved())
    html += fmt::format("<p><code>{}</code></p>\n", escapeHtml(commandText(experiment.command)));
  html += "<div class=\"scroll\"><table><tr><th>Arm<th>Logs<th>Variables<th>The logs say\n";
  for (size_t i = 0; i < experiment.arms.size(); ++i) {
    const Arm& arm = experiment.arms[i];
    const std::string evidence = evidenceText(arm);
    html += fmt::format("<tr><td>{}<td>{}<td><code>{}</code><td>{}\n", keyOf(experiment, i), arm.logs.size(),
                        escapeHtml(variablesText(arm.variables)),
                        evidence.empty() ? "nothing of the set-up" : escapeHtml(evidence));
  }
  return html + "</table></div>\n";
}

std::string figureOf(const Chart& chart, std::string_view explanation) {
  return fmt::format(
      "<figure><figcaption>{} <span>{}</span></figcaption><div class=\"scroll{}\">{}</div></figure>\n",
      chart.title, explanation, chart.scale == Scale::kRatio ? " wide" : "", svgOf(chart));
}

std::string chartsOf(const Experiment& experiment, const Section& section) {
  constexpr double kWide = 1040, kHalf = 508;
  Chart ratios{"Time over the baseline's", Scale::kRatio, kWide, section.sizes};
  Chart times{"Time", Scale::kLogarithmic, kHalf, section.sizes};
  Chart rates{"Algorithm bandwidth", Scale::kLinear, kHalf, section.sizes};
  std::string keys;
  const auto draw = [&](const Curve& curve) {
    keys += keyOf(experiment, curve.arm);
    for (Chart* chart : {&ratios, &times, &rates}) {
      if (chart != &ratios || !curve.ratios.empty()) chart->lines.push_back({curve.arm});
    }
    for (size_t i = 0; i < section.sizes.size(); ++i) {
      const std::string at =
          fmt::format("{}, {}: ", experiment.arms[curve.arm].name, tools::formatByteSize(section.sizes[i]));
      const double time = curve.microseconds[i], rate = static_cast<double>(section.sizes[i]) / time / 1e3;
      times.lines.back().points.push_back({.value = time, .tip = at + timeText(time) + " µs"});
      rates.lines.back().points.push_back({.value = rate, .tip = fmt::format("{}{:.4g} GB/s", at, rate)});
      if (curve.ratios.empty()) continue;
      const Ratio& ratio = curve.ratios[i];
      ratios.lines.back().points.push_back(
          {ratio.value, ratio.low, ratio.high, !ratio.faster() && !ratio.slower(),
           fmt::format("{}{:.3f} ({}), {}", at, ratio.value, intervalText(ratio), verdictOf(ratio))});
    }
  };
  draw(section.baseline);
  for (const Curve& curve : section.others) draw(curve);
  return fmt::format(
      "<p>{}</p>\n{}<div class=\"pair\">{}{}</div>\n", keys,
      figureOf(ratios, "Below 1 is faster. Bars are intervals; a filled point is beyond the noise."),
      figureOf(times, "in µs"), figureOf(rates, "in GB/s"));
}

std::string cellsOf(const Ratio& ratio) {
  return fmt::format("<td>{:.3f}<td>{}<td{}>{}\n", ratio.value, intervalText(ratio), toneOf(verdictOf(ratio)),
                     verdictOf(ratio));
}

// A dot for each run, on an axis that all arms share.
std::string dotsOf(const std::vector<double>& runs, size_t arm, double lowest, double highest) {
  std::string svg = fmt::format(
      R"(<svg class="dots {}" viewBox="0 0 320 16"><path class="grid" d="M0 8H320"/>)", armClasses(arm));
  for (size_t run = 0; run < runs.size(); ++run) {
    const double share = highest > lowest ? (runs[run] - lowest) / (highest - lowest) : 0.5;
    svg += fmt::format(R"(<circle cx="{:.1f}" cy="8" r="4"><title>run {}: {}</title></circle>)",
                       8 + 304 * share, run + 1, figureText(runs[run]));
  }
  return svg + "</svg>";
}

std::string scoresOf(const Experiment& experiment, const std::vector<Score>& scores) {
  double lowest = scores[0].runs.at(0), highest = lowest;
  for (const Score& score : scores) {
    lowest = std::min(lowest, std::ranges::min(score.runs));
    highest = std::max(highest, std::ranges::max(score.runs));
  }
  const char* name = experiment.measure.metric ? "Figure" : "Seconds";
  std::string html = fmt::format(
      "<h2>Runs</h2>\n<div class=\"scroll\"><table class=\"figures\">\n"
      "<tr><th>Arm<th>Each run, from {} to {}<th>{}<th>Ratio<th>Interval<th>Verdict\n",
      figureText(lowest), figureText(highest), name);
  for (size_t arm = 0; arm < scores.size(); ++arm) {
    html += fmt::format("<tr><td>{}<td>{}<td>{}{}", keyOf(experiment, arm),
                        dotsOf(scores[arm].runs, arm, lowest, highest), figureText(scores[arm].value),
                        arm == 0 ? "<td><td><td>baseline\n" : cellsOf(scores[arm].ratio));
  }
  return html + "</table></div>\n";
}

std::string figuresOf(const Experiment& experiment, const Section& section, const Curve& curve) {
  std::string html = fmt::format(
      "<details{}><summary>{}overall {:.3f}</summary><div class=\"scroll\"><table class=\"figures\">\n"
      "<tr><th>Size<th>Baseline, µs<th>Arm, µs<th>Ratio<th>Interval<th>Verdict\n",
      section.others.size() == 1 ? " open" : "", keyOf(experiment, curve.arm), curve.overall.value);
  for (size_t i = 0; i < section.sizes.size(); ++i) {
    html += fmt::format("<tr><td>{}<td>{}<td>{}{}", tools::formatByteSize(section.sizes[i]),
                        timeText(section.baseline.microseconds[i]), timeText(curve.microseconds[i]),
                        cellsOf(curve.ratios[i]));
  }
  return html + "<tfoot><tr><td>Overall<td><td>" + cellsOf(curve.overall) + "</table></div></details>\n";
}

}  // namespace

std::string pageOf(const Experiment& experiment, const Comparison& comparison) {
  const std::vector<Arm>& arms = experiment.arms;
  const std::string title = escapeHtml(
      fmt::format("{} against {}", arms.size() == 2 ? arms[1].name : fmt::format("{} arms", arms.size() - 1),
                  arms[0].name));
  std::string html = fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
{0}
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{1}</title>
<style>{2}</style>
<h1>{1}</h1>
)",
                                 kPageMark, title, kStyle);
  html += summaryOf(experiment, comparison);
  if (!comparison.scores.empty()) html += scoresOf(experiment, comparison.scores);
  for (const Section& section : comparison.sections) {
    html +=
        fmt::format("<h2>{}</h2>\n{}", escapeHtml(section.workload.text()), chartsOf(experiment, section));
    for (const Curve& curve : section.others) html += figuresOf(experiment, section, curve);
  }
  return html + armsOf(experiment) + "<p class=\"quiet\">Made by braid ab " BRAID_VERSION ".</p>\n</html>\n";
}

}  // namespace braid::ab
