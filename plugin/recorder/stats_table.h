#pragma once

#include <deque>
#include <map>
#include <memory>
#include <tuple>

#include "plugin/recorder/communicators.h"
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

  struct Pause {
    Time start;
    Duration length;
  };

  // A connection is stalled if it has waited, without a request finishing, since before `stallsBegan`.
  void read(Time now, std::optional<Time> stallsBegan);
  bool anyStalled() const;
  // Of the whole process. A long one is also kept apart, so that short ones do not crowd it out.
  void notePause(Time start, Duration length);

  Time started = Clock::now();
  std::vector<Entry> open;
  std::deque<Entry> closed;  // the latest
  std::map<Series, Figures> figures;
  std::deque<Sample> samples;  // of the last minutes
  std::deque<Pause> pauses;
  Pause longPause{};
  Communicators communicators;  // NCCL's threads use these too
  Communicators::Totals collectives;
  bool collectiveStalled = false;
  bool ended = false;
};

}  // namespace braid::recorder
