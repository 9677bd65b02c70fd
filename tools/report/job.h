#pragma once

#include <map>
#include <optional>
#include <set>

#include "tools/report/record.h"

namespace braid::tools::report {

// The records of one job, by process.
class Job {
 public:
  struct Process {
    std::vector<Record> records;  // oldest first; none if only its peers tell of it
    std::string label;

    const Record* latest() const { return records.empty() ? nullptr : &records.back(); }
    const Record* ofKind(std::string_view kind) const;
  };

  // Keeps the processes that were alive together with the one that wrote last.
  explicit Job(std::vector<Record> records);

  const std::map<std::string, Process>& processes() const { return processes_; }
  const Process& process(const std::string& name) const { return processes_.at(name); }
  const std::vector<std::string>& filesOfEarlierJobs() const { return earlier_; }

 private:
  void label(const std::set<std::string>& sharedNames);

  std::map<std::string, Process> processes_;
  std::vector<std::string> earlier_;
};

}  // namespace braid::tools::report
