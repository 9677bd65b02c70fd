// The two kinds of file that the recorder writes. docs/monitoring.md describes both.
#pragma once

#include "plugin/recorder/stats_table.h"

namespace braid::recorder {

inline constexpr int kRecordVersion = 1;
inline constexpr int kIdDigits = 12;

struct Self {
  std::string host;
  int pid = 0;
  std::string id;    // random, since containers share host names and pids, and get them again at a restart
  std::string node;  // NCCL_HOSTID
  std::string rank;  // the launcher's
  std::string gpu;
  std::string job;

  // Without a name, the job has that of its scheduler.
  static Self ofThisProcess(const std::string& jobName);
};

std::string metricsText(const Self& self, const StatsTable& table);

// `kind` is "routine", "stall" or "error".
std::string flightRecord(const Self& self, const StatsTable& table, const char* kind,
                         const std::string& reason);

// Seconds since 1970.
double wallSecondsOf(Time time);

// In double quotes, as both JSON and Prometheus read them. Only printable ASCII is kept.
std::string quoted(std::string_view text);
// To six places, and never below zero.
std::string decimal(double number);

}  // namespace braid::recorder
