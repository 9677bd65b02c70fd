// The output of nccl-tests or `braid try`, as data.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tools/results/evidence.h"
#include "tools/results/metric.h"

namespace braid::results {

struct Timing {
  double microseconds = 0;
  double rounding = 0;            // Half of the time's last printed digit.
  double algorithmBandwidth = 0;  // GB/s
  double busBandwidth = 0;
  std::optional<double> wrong;         // Elements, if they were checked.
  std::optional<double> largestError;  // What older releases print instead.
};

struct Row {
  uint64_t bytes = 0;
  uint64_t count = 0;
  std::string type;
  std::string reduction;  // Empty if there is none.
  std::optional<int> root;
  Timing outOfPlace;
  std::optional<Timing> inPlace;
};

// What one start of a test printed.
struct Table {
  std::string collective;  // Such as "all_reduce". Older releases do not say.
  int ranks = 0;           // Of one communicator; 0 if the log does not say.
  int nodes = 0;
  std::vector<Row> rows;
  bool ended = false;    // Its last lines are there.
  bool damaged = false;  // A row was lost.
  bool wrong = false;
  bool emulated = false;
  std::string failure;  // The first line that says that it failed, other than by wrong results.

  std::string_view status() const {
    if (wrong) return "wrong";
    if (!ended || damaged) return "incomplete";
    return failure.empty() ? "ok" : "failed";
  }
};

struct Log {
  std::string file;
  std::vector<Table> tables;  // Some may have no rows.
  Evidence evidence;
  std::vector<std::string> warnings;    // Without the file's name.
  std::string firstFailure;             // The first line that reports one.
  std::string kind;                     // Of the file, if it is a known one.
  std::vector<std::string> jsonCopies;  // The files in which it says that it also wrote its runs.
  Reading reading;                      // Of a metric, if one was given.

  bool hasRows() const;
  // The cause and the cure, for a log without rows.
  std::string whyNoRows() const;
};

// Takes any bytes, in time proportional to their number. Every text in the result is printable ASCII.
// Throws only std::length_error, past a million rows.
Log parseLog(std::string_view text);

// What nccl-tests writes with -J. One that is cut short or lacks a field gives no rows, and a warning.
Log parseJsonLog(std::string_view text);

// Takes either form. Throws for a file that is unreadable, compressed or too large.
Log readLog(const std::string& file, const Metric* metric = nullptr);

}  // namespace braid::results
