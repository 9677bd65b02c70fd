// The words and the table that the text, the live view and the page have in common.
#pragma once

#include <array>

#include "tools/report/report.h"

namespace braid::tools::report {

inline constexpr size_t kMaxFindingsShown = 10;

std::string noCulpritText(const Job& job);
// Empty if it lacks none.
std::string missingRanksText(const Job& job);

struct Row {
  static constexpr std::array kTitles{"Process", "Written", "Age (s)",   "MB/s",
                                      "Shrunk",  "Waiting", "Sent (MB)", "State"};

  std::array<std::string, kTitles.size()> cells;
  bool isCulprit = false;
  bool isInTrouble = false;
};

// In the order of the ranks. Where there are too many, culprits and ranks in trouble are kept first.
std::vector<Row> rowsOf(const Report& report, size_t maxRows);
// The titles' line, and one for each row.
std::vector<std::string> linesOf(const std::vector<Row>& rows);

// The part of this time that the process spent in collectives, if its kernels are timed.
std::optional<double> waitingShare(const Record& record, double from, double to);

}  // namespace braid::tools::report
