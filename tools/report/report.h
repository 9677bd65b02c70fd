// All that `braid report` knows of a job, which each of its outputs shows in its own way.
#pragma once

#include "tools/report/diagnosis.h"

namespace braid::tools::report {

struct Skipped {
  std::string file;
  std::string why;
};

struct Life {
  std::string state;  // "running", "ended", "failed" or "silent"
  std::string sentence;
};

struct Report {
  Job job;
  std::vector<Skipped> skipped;
  std::vector<Finding> findings;
  Life life;
};

// Of the records in these folders and below. The job has no process if there is none.
Report makeReport(const std::vector<std::string>& folders);

// In this host's time zone.
std::string timeOfDay(double time, const char* pattern = "%T");

}  // namespace braid::tools::report
