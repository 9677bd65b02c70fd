#include "tools/results/log.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "tools/common/file_kind.h"
#include "tools/common/whole_file.h"

namespace braid::results {

bool Log::hasRows() const {
  return std::ranges::any_of(tables, [](const Table& table) { return !table.rows.empty(); });
}

std::string Log::whyNoRows() const {
  if (!firstFailure.empty()) return fmt::format("{} has no results; the run failed: {}", file, firstFailure);
  if (!warnings.empty()) return fmt::format("{} has no results: {}", file, warnings.front());
  return fmt::format(
      "{} {}has no results; give what nccl-tests or braid try printed, or the JSON of nccl-tests' -J", file,
      kind.empty() ? "" : "is " + kind + ", and ");
}

Log readLog(const std::string& file, const Metric* metric) {
  constexpr size_t kMaxBytes = size_t{1} << 30;
  std::string text;
  try {
    text = tools::readWholeFile(file, kMaxBytes);
  } catch (const std::length_error& error) {
    throw std::runtime_error(fmt::format("{}; split it, or log fewer NCCL_DEBUG_SUBSYS", error.what()));
  }
  for (const char* magic : {"\x1f\x8b", "\x28\xb5\x2f\xfd", "\xfd\x37zXZ", "PK\x03\x04", "BZh9"}) {
    if (text.starts_with(magic)) throw std::runtime_error(file + " is compressed; unpack it first");
  }
  try {
    const std::string kind = tools::kindOfFile(text);
    // A program's own strings would pass for lines of a log.
    Log log = kind == tools::kProgram ? Log() : parseLog(text);
    if (kind == tools::kNcclTestsJson && log.tables.empty() && log.evidence.facts().empty())
      log = parseJsonLog(text);
    log.file = file;
    log.kind = kind;
    if (metric != nullptr) log.reading = metric->read(text);
    return log;
  } catch (const std::length_error& error) {
    throw std::runtime_error(fmt::format("{} {}; split it", file, error.what()));
  }
}

}  // namespace braid::results
