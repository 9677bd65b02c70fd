#include "tools/results/output.h"

#include <fmt/core.h>

#include "tools/common/byte_size.h"
#include "tools/common/terminal.h"

namespace braid::results {
namespace {

template <class T>
std::string orEmpty(const std::optional<T>& number) {
  return number ? fmt::format("{}", *number) : "";
}

std::string ifKnown(int count) { return count > 0 ? std::to_string(count) : ""; }

std::string csvCells(const std::optional<Timing>& timing) {
  if (!timing) return ",,,,";
  return fmt::format("{},{},{},{},{}", timing->microseconds, timing->algorithmBandwidth, timing->busBandwidth,
                     orEmpty(timing->wrong), orEmpty(timing->largestError));
}

std::string headingOf(const Log& log, const Table& table) {
  std::string text =
      tools::asText(log.file) + ": " + (table.collective.empty() ? "unnamed collective" : table.collective);
  if (table.ranks > 0) text += ", " + shapeText(table.nodes, table.ranks);
  for (const char* fact : {Evidence::kNetwork, Evidence::kTuner}) {
    const std::string value = log.evidence.textOf(fact);
    if (!value.empty()) text += fmt::format(", {} {}", fact, value);
  }
  if (table.emulated) text += ", emulated";
  if (table.status() == "wrong") text += ", WRONG RESULTS";
  if (table.status() == "incomplete") text += ", INCOMPLETE";
  if (table.status() == "failed") text += ", FAILED";
  return text + "\n";
}

}  // namespace

std::string csvText(std::string_view text) {
  const bool looksLikeFormula = text != "-" && text.find_first_of("=+-@") == 0;
  std::string cell = looksLikeFormula ? "'" : "";
  for (const char letter : tools::asText(text)) cell.append(letter == '"' ? 2 : 1, letter);
  return cell.find_first_of(",;\"") == std::string::npos ? cell : '"' + cell + '"';
}

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string shapeText(int nodes, int ranks) { return counted(nodes, "node") + ", " + counted(ranks, "rank"); }

std::string textOf(std::span<const Log> logs) {
  constexpr const char* kLine = "{:>14}  {:>8}  {:>6}  {:>10}  {:>9}  {:>9}  {:>11}  {:>6}\n";
  std::string text;
  for (const Log& log : logs) {
    for (const Table& table : log.tables) {
      if (table.rows.empty()) continue;
      text += (text.empty() ? "" : "\n") + headingOf(log, table);
      text += fmt::format(kLine, "size", "type", "redop", "time us", "alg GB/s", "bus GB/s", "in place us",
                          "wrong");
      for (const Row& row : table.rows) {
        const Timing& timing = row.outOfPlace;
        const auto fixed = [](double value) { return fmt::format("{:.2f}", value); };
        const double wrong = timing.wrong.value_or(0) + (row.inPlace ? row.inPlace->wrong.value_or(0) : 0);
        text += fmt::format(kLine, tools::formatByteSize(row.bytes), row.type,
                            row.reduction.empty() ? "-" : row.reduction, fixed(timing.microseconds),
                            fixed(timing.algorithmBandwidth), fixed(timing.busBandwidth),
                            row.inPlace ? fixed(row.inPlace->microseconds) : "-",
                            timing.wrong ? fmt::format("{}", wrong) : "-");
      }
    }
  }
  return text;
}

std::string csvOf(std::span<const Log> logs) {
  std::string text =
      "file,run,collective,nodes,ranks,bytes,count,type,redop,root,time_us,algbw_gb_s,busbw_gb_s,wrong,error,"
      "in_place_time_us,in_place_algbw_gb_s,in_place_busbw_gb_s,in_place_wrong,in_place_error,status\n";
  for (const Log& log : logs) {
    int run = 0;
    for (const Table& table : log.tables) {
      const std::string start =
          fmt::format("{},{},{},{},{}", csvText(log.file), ++run, csvText(table.collective),
                      ifKnown(table.nodes), ifKnown(table.ranks));
      for (const Row& row : table.rows) {
        text +=
            fmt::format("{},{},{},{},{},{},{},{},{}\n", start, row.bytes, row.count, row.type, row.reduction,
                        orEmpty(row.root), csvCells(row.outOfPlace), csvCells(row.inPlace), table.status());
      }
    }
  }
  return text;
}

}  // namespace braid::results
