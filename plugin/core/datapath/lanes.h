#pragma once

#include "plugin/core/connect/dial.h"
#include "plugin/core/datapath/queued_lane.h"

namespace braid {

// The lanes of one end of a connection, all of one epoch. Any may be missing.
struct Lanes {
  QueuedLane messages;
  QueuedLane returns;
  std::vector<QueuedLane> bulk;  // by index
  bool needsReturnLane = false;

  // Where the receiver's packets go.
  QueuedLane& back() { return needsReturnLane ? returns : messages; }
  bool complete() const { return messages && (returns || !needsReturnLane); }

  QueuedLane& placeOf(const OpenedLane& opened) {
    if (opened.role != LaneRole::kBulk) return messages;
    if (bulk.size() <= opened.bulkIndex) bulk.resize(opened.bulkIndex + 1);
    return bulk[opened.bulkIndex];
  }

  template <class Visit>
  void forEach(Visit visit) {
    if (messages) visit(messages);
    if (returns) visit(returns);
    for (QueuedLane& lane : bulk) {
      if (lane) visit(lane);
    }
  }

  void fence() {
    forEach([](QueuedLane& lane) { lane.fence(); });
    bulk.clear();
  }

  // What they still hold will be replayed.
  void abandon() {
    forEach([](QueuedLane& lane) { lane->abandon(); });
    fence();
  }
};

}  // namespace braid
