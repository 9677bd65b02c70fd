#pragma once

#include <cstdint>
#include <vector>

#include "plugin/base/util/clock.h"

namespace braid {

// Gives each chunk to the lane that will deliver it first, judging by the receiver's reports. Backlog alone
// would not do: NCCL's window is small, so all backlogs drain while it waits for the slowest lane.
class Striper {
 public:
  void addLane(size_t lane);
  bool empty() const { return lanes_.empty(); }
  size_t laneCount() const { return count_; }

  size_t choose(uint32_t bytes, Time now) const;
  void posted(size_t lane, uint32_t bytes, Time now);
  // `total` is the receiver's running count, which wraps around. False if it cannot be true.
  bool landed(size_t lane, uint32_t total, Time now);

 private:
  struct Record {
    bool present = false;
    uint64_t posted = 0;
    uint64_t landed = 0;
    Time since{};  // the last report, or the start of the backlog if that came later
    // Their ratio is the lane's rate. Both fade, so that it follows changes.
    double recentBytes = 0;
    double recentSeconds = 0;
    double latestSecondsPerByte = 0;

    uint64_t backlog() const { return posted - landed; }
  };

  std::vector<Record> lanes_;
  size_t count_ = 0;
};

// How much of a message of `size` bytes goes in one chunk when it is spread over `lanes` lanes.
uint32_t chunkBytesFor(uint32_t size, size_t lanes, uint32_t minChunkBytes);

}  // namespace braid
