#include "tools/report/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <ctime>
#include <filesystem>
#include <future>
#include <thread>
#include <variant>

#include "tools/common/whole_file.h"

namespace braid::tools::report {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxReportFiles = 100'000;
constexpr unsigned kMaxReaders = 8;
// A routine record is due every 5 s, and that of a stall every 10 s.
constexpr double kFreshSeconds = 15;

// Each host's records may have been copied into a folder of its own.
std::vector<fs::path> recordFilesIn(const std::vector<std::string>& folders, std::vector<Skipped>& skipped) {
  std::vector<fs::path> files;
  size_t seen = 0;
  for (const std::string& folder : folders) {
    if (std::error_code error; !fs::is_directory(folder, error))
      throw std::runtime_error(folder + " is not a folder; name the one that NCCL_BRAID_METRICS_DIR did");
    for (const auto& entry :
         fs::recursive_directory_iterator(folder, fs::directory_options::skip_permission_denied)) {
      if (++seen > kMaxReportFiles)
        throw std::runtime_error(
            fmt::format("{} has more than {} files; name one with only records", folder, kMaxReportFiles));
      const fs::path ending = entry.path().extension();
      if (ending == ".prom" || ending == ".new") continue;
      std::error_code error;
      if (entry.is_regular_file(error)) files.push_back(entry.path());
      if (error) skipped.push_back({entry.path(), "its link leads nowhere: " + error.message()});
    }
  }
  std::ranges::sort(files);
  return files;
}

std::variant<Record, Skipped> readRecord(const fs::path& file) {
  try {
    Record record = parseRecord(readWholeFile(file, kMaxRecordBytes));
    record.file = file;
    return record;
  } catch (const std::length_error&) {
    return Skipped{file, "it is over 16 MiB, and no record is"};
  } catch (const std::runtime_error& error) {
    return Skipped{file, error.what()};
  }
}

std::vector<Record> recordsIn(const std::vector<std::string>& folders, std::vector<Skipped>& skipped) {
  const std::vector<fs::path> files = recordFilesIn(folders, skipped);
  std::vector<std::variant<Record, Skipped>> results(files.size());
  std::atomic<size_t> next = 0;
  std::vector<std::future<void>> readers(std::clamp(std::thread::hardware_concurrency(), 1U, kMaxReaders));
  for (std::future<void>& reader : readers) {
    reader = std::async(std::launch::async, [&] {
      for (size_t index = next++; index < files.size(); index = next++)
        results[index] = readRecord(files[index]);
    });
  }
  for (std::future<void>& reader : readers) reader.get();

  std::vector<Record> records;
  for (auto& result : results) {
    if (Record* record = std::get_if<Record>(&result)) records.push_back(std::move(*record));
    if (Skipped* file = std::get_if<Skipped>(&result)) skipped.push_back(std::move(*file));
  }
  return records;
}

Life lifeOf(const Job& job) {
  const double now =
      std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
  size_t recorded = 0, ended = 0, failed = 0, fresh = 0;
  for (const auto& [name, process] : job.processes()) {
    const Record* latest = process.latest();
    if (latest == nullptr) continue;
    ++recorded;
    ended += latest->ended ? 1 : 0;
    failed += process.ofKind("error") != nullptr ? 1 : 0;
    fresh += !latest->ended && latest->kind != "error" && now - latest->written < kFreshSeconds ? 1 : 0;
  }
  const std::string subject = job.name().empty() ? "The job" : "Job " + job.name();
  const std::string last = timeOfDay(job.lastWritten(), "%F %T %Z");
  if (fresh > 0) {
    return {
        "running",
        fmt::format("{} is alive: {} of {} processes have written in the last {:.0f} s, the latest at {}.",
                    subject, fresh, job.processes().size(), kFreshSeconds, last)};
  }
  if (failed > 0) return {"failed", fmt::format("{} has failed. Its last record is from {}.", subject, last)};
  if (ended == recorded) return {"ended", fmt::format("{} ended at {}.", subject, last)};
  return {"silent", fmt::format("{} has written nothing here since {}, {:.0f} s ago by this host's clock.",
                                subject, last, now - job.lastWritten())};
}

}  // namespace

Report makeReport(const std::vector<std::string>& folders) {
  std::vector<Skipped> skipped;
  Job job(recordsIn(folders, skipped));
  for (const std::string& file : job.filesOfEarlierJobs())
    skipped.push_back({file, "it is of an earlier job"});
  std::vector<Finding> findings = diagnose(job);
  Life life = lifeOf(job);
  return {std::move(job), std::move(skipped), std::move(findings), std::move(life)};
}

std::string timeOfDay(double time, const char* pattern) {
  const auto seconds = static_cast<time_t>(time);
  std::tm parts{};
  std::array<char, 64> text{};
  if (localtime_r(&seconds, &parts) == nullptr) return "?";
  return {text.data(), std::strftime(text.data(), text.size(), pattern, &parts)};
}

}  // namespace braid::tools::report
