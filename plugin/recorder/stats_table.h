#pragma once

#include <deque>
#include <map>
#include <memory>
#include <tuple>

#include "plugin/recorder/stats_slot.h"

namespace braid::recorder {

// What the stats slots added up to when they were last read. Only the recorder's thread uses it.
struct StatsTable {
  struct Entry {
    std::shared_ptr<StatsSlot> slot;
    StatsSlot::Page page;
    bool stalled = false;
  };

  // The labels of a series. None depends on the peer, so their number is bounded by the host's NICs.
  struct Series {
    std::string device;
    std::string transport;
    bool sends;
    auto operator<=>(const Series&) const = default;
  };
  struct Figures {
    Totals totals;
    uint64_t stalls = 0;
    uint64_t failures = 0;
    uint32_t connections = 0;
    uint32_t stalled = 0;
  };

  struct Sample {
    Time time;
    uint64_t sent;
    uint64_t received;
  };

  // A connection is stalled if it has waited, without a request finishing, since before `stallsBegan`.
  void read(Time now, std::optional<Time> stallsBegan);
  bool anyStalled() const;

  Time started = Clock::now();
  std::vector<Entry> open;
  std::deque<Entry> closed;  // the latest
  std::map<Series, Figures> figures;
  std::deque<Sample> samples;  // of the last minutes
  // The latest time when this process did not run.
  Time pausedAt{};
  Duration pausedFor{};
};

}  // namespace braid::recorder
