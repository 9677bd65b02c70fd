// All of `braid report` that writes JSON, since that library is slow to compile.
#include <nlohmann/json.hpp>

#include "tools/report/groups.h"
#include "tools/report/output.h"

namespace braid::tools::report {
namespace {

using Json = nlohmann::json;

class Trace {
 public:
  explicit Trace(double origin) : origin_(origin) {}

  void addProcess(const Job& job, const Job::Process& process) {
    ++process_;
    threads_.clear();
    add({{"ph", "M"}, {"name", "process_name"}, {"args", {{"name", process.label}}}}, 0);
    const Record& latest = *process.latest();
    for (size_t index = 1; index < latest.samples.size(); ++index) {
      const Record::Sample& before = latest.samples[index - 1];
      const Record::Sample& after = latest.samples[index];
      const double micros = std::max((after.time - before.time) * 1e6, 1.0);
      add({{"ph", "C"},
           {"name", "MB/s"},
           {"ts", at(before.time)},
           {"args",
            {{"sent", (after.sent - before.sent) / micros},
             {"received", (after.received - before.received) / micros}}}},
          0);
    }
    if (latest.pausedSeconds > 0)
      addSlice("not running", latest.paused, latest.paused + latest.pausedSeconds, 0);
    for (const RecordedConnection& connection : latest.connections) {
      for (const RecordedEvent& event : connection.events)
        add({{"ph", "i"}, {"s", "t"}, {"name", event.text}, {"ts", at(event.time)}},
            threadOf(job, connection));
    }
    for (const RecordedCommunicator& communicator : latest.communicators)
      addCalls(communicator, latest.written);
    const Record* stall = process.ofKind("stall");
    for (const RecordedConnection& connection : (stall != nullptr ? *stall : latest).connections) {
      if (connection.openRequests > 0) {
        addSlice("waiting for " + connection.waitingFor, connection.moved,
                 (stall != nullptr ? *stall : latest).written, threadOf(job, connection));
      }
    }
  }

  std::string text() const { return Json{{"traceEvents", events_}, {"displayTimeUnit", "ms"}}.dump() + "\n"; }

 private:
  double at(double time) const { return std::max(time - origin_, 0.0) * 1e6; }

  void add(Json event, int thread) {
    event["pid"] = process_;
    event["tid"] = thread;
    events_.push_back(std::move(event));
  }

  void addSlice(const std::string& name, double from, double to, int thread) {
    add({{"ph", "X"}, {"name", name}, {"ts", at(from)}, {"dur", std::max(at(to) - at(from), 0.0)}}, thread);
  }

  void addCalls(const RecordedCommunicator& communicator, double written) {
    add({{"ph", "M"}, {"name", "thread_name"}, {"args", {{"name", "communicator " + communicator.id}}}},
        ++lastThread_);
    for (const RecordedCall& call : communicator.calls) {
      if (call.entered > 0)
        addSlice(textOf(call), call.entered, call.isRunning() ? written : call.left, lastThread_);
    }
  }

  // Perfetto wants thread ids that no other process has.
  int threadOf(const Job& job, const RecordedConnection& connection) {
    const auto [place, isNew] = threads_.try_emplace({connection.id, connection.sends}, lastThread_ + 1);
    if (!isNew) return place->second;
    const std::string name =
        (connection.sends ? "to " : "from ") + job.process(connection.peer).label + " over " + connection.nic;
    add({{"ph", "M"}, {"name", "thread_name"}, {"args", {{"name", name}}}}, ++lastThread_);
    return lastThread_;
  }

  double origin_;
  int process_ = 0;
  int lastThread_ = 1 << 20;
  std::map<std::pair<std::string, bool>, int> threads_;
  Json events_ = Json::array();
};

}  // namespace

std::string jsonOf(const Report& report) {
  Json all{{"format_version", 1},        {"job", report.job.name()},
           {"state", report.life.state}, {"findings", Json::array()},
           {"processes", Json::array()}, {"missing_ranks", report.job.missingRanks()},
           {"skipped", Json::array()}};
  for (const Skipped& skipped : report.skipped) all["skipped"].push_back(skipped.file);
  for (const Finding& finding : report.findings) {
    all["findings"].push_back({{"kind", finding.kind},
                               {"cause", finding.cause},
                               {"culprit", finding.culprit},
                               {"collective", finding.collective},
                               {"evidence", finding.evidence}});
  }
  for (const auto& [name, process] : report.job.processes()) {
    Json files = Json::array();
    for (const Record& record : process.records) files.push_back(record.file);
    all["processes"].push_back({{"process", name}, {"label", process.label}, {"files", files}});
  }
  return all.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

std::string traceOf(const Job& job) {
  double origin = std::numeric_limits<double>::max();
  for (const auto& [name, process] : job.processes()) {
    if (process.latest() != nullptr) origin = std::min(origin, process.latest()->started);
  }
  Trace trace(origin);
  for (const auto& [name, process] : job.processes()) {
    if (process.latest() != nullptr) trace.addProcess(job, process);
  }
  return trace.text();
}

}  // namespace braid::tools::report
