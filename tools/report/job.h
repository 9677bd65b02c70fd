#pragma once

#include <map>
#include <optional>
#include <set>
#include <unordered_map>

#include "tools/report/record.h"

namespace braid::tools::report {

// The records of one job, by process.
class Job {
 public:
  struct Process {
    std::vector<Record> records;  // oldest first; none if only its peers tell of it
    std::string label;
    std::optional<int64_t> rank;  // in the whole job

    const Record* latest() const { return records.empty() ? nullptr : &records.back(); }
    const Record* ofKind(std::string_view kind) const;
  };

  // Keeps the processes that were alive together with the one that wrote last.
  explicit Job(std::vector<Record> records);
  Job(Job&&) = default;

  const std::map<std::string, Process>& processes() const { return processes_; }
  const Process& process(const std::string& name) const { return *byName_.at(name); }
  const std::vector<std::string>& filesOfEarlierJobs() const { return earlier_; }
  const std::string& name() const { return name_; }
  double lastWritten() const { return lastWritten_; }
  // In the order of their ranks.
  std::vector<const Process*> inOrder() const;
  // Those that are known to exist, and have no record.
  std::vector<int64_t> missingRanks() const;

 private:
  void label(const std::set<std::string>& sharedNames);

  std::map<std::string, Process> processes_;
  std::unordered_map<std::string_view, const Process*> byName_;
  std::vector<std::string> earlier_;
  std::string name_;
  double lastWritten_ = 0;
};

}  // namespace braid::tools::report
