// All of `braid report` that reads or writes JSON, since that library is slow to compile.
#include <nlohmann/json.hpp>

#include "plugin/base/util/text.h"
#include "tools/report/output.h"

namespace braid::tools::report {
namespace {

using Json = nlohmann::json;

constexpr int kNewestRecordVersion = 1;
constexpr int kMaxDepth = 8;

// It will be printed, so it must not steer a terminal.
std::string textAt(const Json& object, const char* name) {
  return printable(object.at(name).get<std::string>());
}

// Records of release 0.1.0 have these two facts only in words.
void readOldWording(RecordedConnection& connection) {
  const auto says = [&](const char* words) { return connection.failure.find(words) != std::string::npos; };
  connection.failureCode = says("was closed")                  ? "closed"
                           : says("unreachable on every rail") ? "unreachable"
                           : says("process has ended")         ? "peer-ended"
                                                               : "";
  connection.cutOff = connection.waitingFor == "a path to the peer";
}

RecordedConnection connectionOf(const Json& object) {
  const std::string peer = textAt(object, "peer");
  RecordedConnection connection{.id = textAt(object, "id"),
                                .sends = object.at("direction") == "send",
                                .peer = peer.substr(0, peer.find(" at ")),
                                .senderRank = object.at("sender_rank"),
                                .device = textAt(object, "device"),
                                .nic = textAt(object, "nic"),
                                .state = textAt(object, "state"),
                                .waitingFor = textAt(object, "waiting_for"),
                                .failure = textAt(object, "failure"),
                                .opened = object.at("opened"),
                                .moved = object.at("moved"),
                                .openRequests = object.at("open_requests"),
                                .messages = object.at("messages"),
                                .bytes = object.at("bytes"),
                                .transferBytes = object.at("transfer_bytes"),
                                .transferSeconds = object.at("transfer_seconds"),
                                .retransmits = object.at("retransmits")};
  if (object.contains("failure_code")) {
    connection.failureCode = textAt(object, "failure_code");
    connection.cutOff = object.at("cut_off");
  } else {
    readOldWording(connection);
  }
  for (const Json& event : object.at("events"))
    connection.events.push_back({event.at("time"), textAt(event, "text")});
  return connection;
}

Record recordOf(const Json& object) {
  Record record{
      .kind = textAt(object, "kind"),
      .reason = textAt(object, "reason"),
      .process = textAt(object, "host") + " (pid " + std::to_string(object.at("pid").get<int>()) + ")",
      .id = object.contains("id") ? textAt(object, "id") : "",
      .node = textAt(object, "node"),
      .rank = textAt(object, "rank"),
      .gpu = textAt(object, "gpu"),
      .started = object.at("started"),
      .written = object.at("written"),
      .paused = object.at("paused"),
      .pausedSeconds = object.at("paused_seconds")};
  for (const Json& sample : object.at("samples"))
    record.samples.push_back({sample.at(0), sample.at(1), sample.at(2)});
  for (const Json& connection : object.at("connections"))
    record.connections.push_back(connectionOf(connection));
  return record;
}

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

Record parseRecord(std::string_view text) {
  const auto shallow = [](int depth, Json::parse_event_t, Json&) {
    if (depth > kMaxDepth) throw std::runtime_error("it is not a flight record of Braid");
    return true;
  };
  const Json object = Json::parse(text.begin(), text.end(), shallow, false);
  if (object.is_discarded()) {
    const bool ours = text.substr(0, 100).find("\"braid_flight_record\"") != std::string_view::npos;
    throw std::runtime_error(ours           ? "it is cut short or damaged"
                             : text.empty() ? "it is empty"
                                            : "it is not a flight record of Braid");
  }
  if (!object.is_object() || !object.contains("braid_flight_record"))
    throw std::runtime_error("it is not a flight record of Braid");
  try {
    if (const int version = object.at("braid_flight_record"); version > kNewestRecordVersion)
      throw std::runtime_error("it has version " + std::to_string(version) +
                               "; use the release that wrote it");
    return recordOf(object);
  } catch (const Json::exception& error) {
    throw std::runtime_error("it is damaged: " + printable(std::string(error.what())));
  }
}

std::string jsonOf(const Job& job, const std::vector<Finding>& findings,
                   const std::vector<std::string>& skipped) {
  Json all{
      {"format_version", 1}, {"findings", Json::array()}, {"processes", Json::array()}, {"skipped", skipped}};
  for (const Finding& finding : findings)
    all["findings"].push_back(
        {{"kind", finding.kind}, {"culprit", finding.culprit}, {"evidence", finding.evidence}});
  for (const auto& [name, process] : job.processes()) {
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
