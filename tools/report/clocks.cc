#include "tools/report/clocks.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>

#include "tools/common/statistics.h"

namespace braid::tools::report {
namespace {

// Less may be only the time that an opening took.
constexpr double kMinSkewSeconds = 1;

// A moment that several records have a time for.
struct Moment {
  std::vector<size_t> records;
  std::optional<double> time;  // once one of them has been aligned
};

struct Timestamp {
  Moment* moment;
  double time;
};

double skewOrNone(double seconds) { return std::abs(seconds) < kMinSkewSeconds ? 0 : seconds; }

// With NCCL_COMM_ID, a job that is started again has the ids of the one before.
std::set<std::string> reusedIds(const std::vector<Record>& records) {
  std::set<std::string> reused;
  std::map<std::pair<std::string, int>, const Record*> holders;
  for (const Record& record : records) {
    for (const RecordedCommunicator& communicator : record.communicators) {
      if (holders.try_emplace({communicator.id, communicator.rank}, &record).first->second->id != record.id)
        reused.insert(communicator.id);
    }
  }
  return reused;
}

void shift(Record& record, double seconds) {
  const auto move = [&](auto&... times) { ((times += times > 0 ? seconds : 0), ...); };
  move(record.started, record.written, record.paused);
  for (Record::Pause& pause : record.pauses) move(pause.start);
  for (Record::Sample& sample : record.samples) move(sample.time);
  for (RecordedConnection& connection : record.connections) {
    move(connection.opened, connection.moved);
    for (RecordedEvent& event : connection.events) move(event.time);
  }
  for (RecordedCommunicator& communicator : record.communicators) {
    move(communicator.opened);
    for (RecordedCommunicator::Sample& sample : communicator.samples) move(sample.time);
    for (RecordedCall& call : communicator.calls) move(call.called, call.entered, call.left);
  }
}

double skewOf(const std::vector<Timestamp>& timestamps) {
  std::vector<double> skews;
  for (const auto& [moment, time] : timestamps) {
    if (moment->time) skews.push_back(time - *moment->time);
  }
  return skews.empty() ? 0 : skewOrNone(median(skews));
}

}  // namespace

void alignClocks(std::vector<Record>& records) {
  const std::set<std::string> reused = reusedIds(records);
  std::unordered_map<std::string_view, Moment> moments;
  std::vector<std::vector<Timestamp>> timestamps(records.size());
  for (size_t index = 0; index < records.size(); ++index) {
    const auto note = [&](const std::string& id, double time) {
      Moment& moment = moments[id];
      moment.records.push_back(index);
      timestamps[index].push_back({&moment, time});
    };
    for (const RecordedCommunicator& communicator : records[index].communicators) {
      if (!reused.contains(communicator.id)) note(communicator.id, communicator.opened);
    }
    for (const RecordedConnection& connection : records[index].connections)
      note(connection.id, connection.opened);
  }

  std::vector<bool> reached(records.size());
  for (size_t first = 0; first < records.size(); ++first) {
    if (reached[first]) continue;
    reached[first] = true;
    std::vector<size_t> linked{first};
    std::vector<double> skews;
    while (skews.size() < linked.size()) {
      const std::vector<Timestamp>& own = timestamps[linked[skews.size()]];
      skews.push_back(skewOf(own));
      for (const auto& [moment, time] : own) {
        if (moment->time) continue;
        moment->time = time - skews.back();
        for (const size_t other : moment->records) {
          if (!reached[other]) linked.push_back(other);
          reached[other] = true;
        }
      }
    }
    // Of an even number, the median would be nobody's clock.
    std::vector<double> sorted = skews;
    std::ranges::sort(sorted);
    for (size_t index = 0; index < linked.size(); ++index)
      shift(records[linked[index]], skewOrNone(sorted[sorted.size() / 2] - skews[index]));
  }
}

}  // namespace braid::tools::report
