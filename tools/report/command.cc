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

constexpr size_t kMaxReportFiles = 100'000;

struct ReportOptions {
  std::vector<std::string> folders;
  std::string trace;
  bool json = false;
};

// Each host's records may have been copied into a folder of its own.
std::vector<fs::path> recordFilesIn(const std::vector<std::string>& folders) {
  std::vector<fs::path> files;
  size_t seen = 0;
  for (const std::string& folder : folders) {
    if (!fs::is_directory(folder))
      throw std::runtime_error(folder + " is not a folder; name the one that NCCL_BRAID_METRICS_DIR did");
    for (const auto& entry :
         fs::recursive_directory_iterator(folder, fs::directory_options::skip_permission_denied)) {
      if (++seen > kMaxReportFiles)
        throw std::runtime_error(
            fmt::format("{} has more than {} files; name one with only records", folder, kMaxReportFiles));
      const fs::path ending = entry.path().extension();
      std::error_code brokenLink;
      if (entry.is_regular_file(brokenLink) && ending != ".prom" && ending != ".new")
        files.push_back(entry.path());
    }
  }
  std::ranges::sort(files);
  return files;
}

void printReport(const ReportOptions& options) {
  if (!options.trace.empty() && fs::exists(options.trace))
    throw std::runtime_error(options.trace + " exists; remove it or name another file");
  std::vector<report::Record> records;
  std::vector<std::string> skipped;
  const auto skip = [&](const std::string& file, const std::string& why) {
    printMessage(fmt::format("skipped {}: {}", file, why));
    skipped.push_back(file);
  };
  for (const fs::path& file : recordFilesIn(options.folders)) {
    try {
      records.push_back(report::parseRecord(readWholeFile(file, report::kMaxRecordBytes)));
      records.back().file = file;
    } catch (const std::length_error&) {
      skip(file, "it is over 16 MiB, and no record is");
    } catch (const std::runtime_error& error) {
      skip(file, error.what());
    }
  }
  if (records.empty()) {
    throw std::runtime_error("found no flight record in " + join(options.folders, ", ") +
                             "; set NCCL_BRAID_METRICS_DIR on every rank, and gather the hosts' folders");
  }
  const report::Job job(std::move(records));
  for (const std::string& file : job.filesOfEarlierJobs()) skip(file, "it is of an earlier job");
  const std::vector<report::Finding> findings = diagnose(job);
  if (!options.trace.empty()) replaceFile(options.trace, traceOf(job));
  printWhole(options.json ? jsonOf(job, findings, skipped) : textOf(job, findings));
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
  command.callback([options] { printReport(*options); });
}

}  // namespace braid::tools
