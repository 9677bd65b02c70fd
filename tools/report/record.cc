// RapidJSON reads these, since the records of a large job take hundreds of megabytes.
#include "tools/report/record.h"

#include <rapidjson/document.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "plugin/base/util/text.h"

namespace braid::tools::report {
namespace {

constexpr int kNewestRecordVersion = 1;
// Above what any release writes.
constexpr unsigned kMaxTextBytes = 4096;
constexpr unsigned kMaxItems = 2048;
constexpr unsigned kMaxCommunicators = 64;
// Far from the limits of a calendar, and of sums.
constexpr double kMaxNumber = 0x1p63;

// A value that throws where it is not what is asked for.
class Node {
 public:
  Node(const rapidjson::Value& value, const char* name) : value_(value), name_(name) {}

  bool has(const char* name) const { return value_.IsObject() && value_.HasMember(name); }

  Node operator[](const char* name) const {
    require(value_.IsObject());
    const auto member = value_.FindMember(name);
    if (member == value_.MemberEnd()) throw std::runtime_error(format("it is damaged: it lacks %s", name));
    return {member->value, name};
  }

  Node at(unsigned index) const {
    require(value_.IsArray() && index < value_.Size());
    return {value_[index], name_};
  }

  // It will be printed, so it must not steer a terminal.
  std::string text() const {
    require(value_.IsString());
    return printable({value_.GetString(), std::min(value_.GetStringLength(), kMaxTextBytes)});
  }
  std::string textOrNone(const char* name) const { return has(name) ? (*this)[name].text() : ""; }
  bool flag() const { return require(value_.IsBool()), value_.GetBool(); }
  int integer() const { return require(value_.IsInt()), value_.GetInt(); }
  uint64_t count() const { return require(value_.IsUint64()), value_.GetUint64(); }
  double number() const {
    require(value_.IsNumber() && std::abs(value_.GetDouble()) < kMaxNumber);
    return value_.GetDouble();
  }

  template <class Read>
  auto each(Read read, unsigned max = kMaxItems) const {
    require(value_.IsArray() && value_.Size() <= max);
    std::vector<decltype(read(*this))> items;
    items.reserve(value_.Size());
    for (const rapidjson::Value& item : value_.GetArray()) items.push_back(read(Node(item, name_)));
    return items;
  }

 private:
  void require(bool holds) const {
    if (!holds) throw std::runtime_error(format("it is damaged: %s has the wrong form", name_));
  }

  const rapidjson::Value& value_;
  const char* name_;
};

// Records of release 0.1.0 have these two facts only in words.
void readOldWording(RecordedConnection& connection) {
  const auto says = [&](const char* words) { return connection.failure.find(words) != std::string::npos; };
  connection.failureCode = says("was closed")                  ? "closed"
                           : says("unreachable on every rail") ? "unreachable"
                           : says("process has ended")         ? "peer-ended"
                                                               : "";
  connection.cutOff = connection.waitingFor == "a path to the peer";
}

RecordedConnection connectionOf(const Node& node) {
  RecordedConnection connection{.id = node["id"].text(),
                                .sends = node["direction"].text() == "send",
                                .peer = node["peer"].text(),
                                .peerRank = node.textOrNone("peer_rank"),
                                .senderRank = node["sender_rank"].integer(),
                                .device = node["device"].text(),
                                .nic = node["nic"].text(),
                                .state = node["state"].text(),
                                .waitingFor = node["waiting_for"].text(),
                                .failure = node["failure"].text(),
                                .opened = node["opened"].number(),
                                .moved = node["moved"].number(),
                                .openRequests = node["open_requests"].count(),
                                .messages = node["messages"].count(),
                                .bytes = node["bytes"].count(),
                                .wireBytes = node.has("wire_bytes") ? node["wire_bytes"].count() : 0,
                                .transferBytes = node["transfer_bytes"].number(),
                                .transferSeconds = node["transfer_seconds"].number(),
                                .retransmits = node["retransmits"].count(),
                                .events = node["events"].each([](const Node& event) {
                                  return RecordedEvent{event["time"].number(), event["text"].text()};
                                })};
  connection.peer.resize(std::min(connection.peer.size(), connection.peer.find(" at ")));
  if (node.has("failure_code")) {
    connection.failureCode = node["failure_code"].text();
    connection.cutOff = node["cut_off"].flag();
  } else {
    readOldWording(connection);
  }
  return connection;
}

RecordedCall callOf(const Node& row) {
  return {row.at(0).count(),  row.at(1).text(),    row.at(2).count(),  row.at(3).text(),
          row.at(4).count(),  row.at(5).integer(), row.at(6).text(),   row.at(7).text(),
          row.at(8).number(), row.at(9).number(),  row.at(10).number()};
}

Record::Sample trafficSampleOf(const Node& row) {
  return {row.at(0).number(), row.at(1).number(), row.at(2).number()};
}

RecordedCommunicator::Sample waitSampleOf(const Node& row) {
  return {row.at(0).number(), row.at(1).number(), row.at(2).number(), row.at(3).number()};
}

RecordedCommunicator communicatorOf(const Node& node) {
  return {.id = node["id"].text(),
          .name = node["name"].text(),
          .rank = node["rank"].integer(),
          .ranks = node["ranks"].integer(),
          .opened = node["opened"].number(),
          .closed = node["closed"].flag(),
          .timed = node["timed"].flag(),
          .called = node["called"].count(),
          .finished = node["finished"].count(),
          .samples = node["samples"].each(waitSampleOf),
          .calls = node["calls"].each(callOf)};
}

Record recordOf(const Node& node) {
  Record record{.kind = node["kind"].text(),
                .reason = node["reason"].text(),
                .process = node["host"].text() + " (pid " + std::to_string(node["pid"].integer()) + ")",
                .id = node.textOrNone("id"),
                .node = node["node"].text(),
                .rank = node["rank"].text(),
                .gpu = node["gpu"].text(),
                .job = node.textOrNone("job"),
                .ended = node.has("ended") && node["ended"].flag(),
                .started = node["started"].number(),
                .written = node["written"].number(),
                .paused = node["paused"].number(),
                .pausedSeconds = node["paused_seconds"].number(),
                .samples = node["samples"].each(trafficSampleOf),
                .connections = node["connections"].each(connectionOf)};
  if (node.has("communicators"))
    record.communicators = node["communicators"].each(communicatorOf, kMaxCommunicators);
  if (node.has("pauses")) {
    record.pauses = node["pauses"].each([](const Node& row) {
      return Record::Pause{row.at(0).number(), row.at(1).number()};
    });
  }
  return record;
}

}  // namespace

RecordedCommunicator::Sample RecordedCommunicator::sampleAt(double Sample::*axis, double value) const {
  const auto after =
      std::ranges::find_if(samples, [&](const Sample& sample) { return sample.*axis >= value; });
  if (after == samples.end()) return samples.back();
  if (after == samples.begin()) return *after;
  Sample between = *(after - 1);
  const double part = (value - between.*axis) / ((*after).*axis - between.*axis);
  for (const auto member : {&Sample::time, &Sample::number, &Sample::seconds, &Sample::otherSeconds})
    between.*member = std::lerp(between.*member, (*after).*member, part);
  return between;
}

Record parseRecord(std::string_view bytes) {
  std::string text = decodeText(bytes);
  if (text.empty()) throw std::runtime_error("it is empty");
  const bool ours = text.substr(0, 100).find("\"braid_flight_record\"") != std::string::npos;
  rapidjson::Document document;
  if (document.ParseInsitu<rapidjson::kParseIterativeFlag>(text.data()).HasParseError())
    throw std::runtime_error(ours ? "it is cut short or damaged" : "it is not a flight record of Braid");
  const Node root(document, "it");
  if (!root.has("braid_flight_record")) throw std::runtime_error("it is not a flight record of Braid");
  if (const int version = root["braid_flight_record"].integer(); version > kNewestRecordVersion)
    throw std::runtime_error(format("it has version %d; use the release that wrote it", version));
  return recordOf(root);
}

}  // namespace braid::tools::report
