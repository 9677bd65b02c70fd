#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "plugin/recorder/connection_stats.h"

namespace braid::recorder {

struct Event {
  Time time;
  std::string text;
};

// A connection posts its stats here at each tick. So the recorder never needs the connection's lock, which a
// thread that is stuck may hold, and still has the stats once the connection is gone.
class StatsSlot {
 public:
  struct Identity {
    uint64_t id;  // the same at both ends
    bool sends;
    std::string peer;
    const char* device;  // as NCCL knows it
    std::string peerRank;
  };

  struct Page {
    ConnectionStats stats;
    Time opened;
    Time movedAt;  // when a request last finished, or the wait for one began
    std::vector<Event> events;
  };

  explicit StatsSlot(Identity identity);

  const Identity& identity() const { return identity_; }
  void update(const ConnectionStats& stats, Time now);
  void note(std::string text, Time now);
  Page read() const;

 private:
  void add(std::string text, Time now);

  const Identity identity_;
  mutable std::mutex mutex_;
  Page page_;
};

}  // namespace braid::recorder
