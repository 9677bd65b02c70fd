#include "tools/report/command.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <filesystem>

#include "plugin/base/util/text.h"
#include "tools/common/terminal.h"
#include "tools/common/whole_file.h"
#include "tools/report/output.h"

namespace braid::tools {
namespace {

namespace fs = std::filesystem;

struct ReportOptions {
  std::vector<std::string> folders;
  std::string trace;
  std::string page;
  bool json = false;
  bool watch = false;
};

void printReport(const ReportOptions& options) {
  for (const std::string& file : {options.trace, options.page}) {
    if (!file.empty() && fs::exists(file))
      throw std::runtime_error(file + " exists; remove it or name another file");
  }
  const report::Report report = report::makeReport(options.folders);
  for (const auto& [file, why] : report.skipped) printMessage(fmt::format("skipped {}: {}", file, why));
  if (report.job.processes().empty()) {
    throw std::runtime_error("found no flight record in " + join(options.folders, ", ") +
                             "; set NCCL_BRAID_METRICS_DIR on every rank, and gather the hosts' folders");
  }
  if (!options.trace.empty()) replaceFile(options.trace, traceOf(report.job));
  if (!options.page.empty()) replaceFile(options.page, pageOf(report));
  printWhole(options.json ? jsonOf(report) : textOf(report));
}

}  // namespace

void addReportCommand(CLI::App& app) {
  const auto options = std::make_shared<ReportOptions>();
  CLI::App& command =
      *app.add_subcommand("report", "Merge the ranks' flight records, and name the likely culprit");
  command.add_option("folders", options->folders, "Where the records are, also in subfolders")
      ->type_name("DIR")
      ->required();
  command.add_option("--trace", options->trace, "Also write a trace for Perfetto to this new file")
      ->type_name("FILE");
  command.add_flag("--json", options->json, "Print JSON");
  command
      .add_option("--html", options->page,
                  "Also write a page with a timeline and a heat map to this new file")
      ->type_name("FILE");
  command.add_flag("--watch", options->watch, "Show the job live in this terminal")
      ->excludes("--trace", "--json", "--html");
  command.footer(
      "Examples:\n  braid report /shared/job42\n  braid report /shared/job42 --watch\n  braid report "
      "/shared/job42 --html job42.html");
  command.callback([options] { options->watch ? report::watch(options->folders) : printReport(*options); });
}

}  // namespace braid::tools
