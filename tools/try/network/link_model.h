// The model of the slow network: when each byte that a stream was given arrives. It holds no data and reads
// no clock. Bytes wait out the delay, then flow at a max-min fair share of the sender's outbound link and the
// receiver's inbound link, which is what TCP tends to.
#pragma once

#include <array>
#include <cstdint>

namespace braid::tools::rig {

using Nanoseconds = int64_t;

struct LinkShape {
  int delayMicroseconds = 0;   // One way.
  int megabits = 0;            // A second, for each node and direction; 0 is no limit.
  int jitterMicroseconds = 0;  // Each write is delayed by up to this much more.
  int flowMegabits = 0;        // A second, for each stream and direction; 0 is no limit.

  bool isSlow() const {
    return delayMicroseconds > 0 || megabits > 0 || jitterMicroseconds > 0 || flowMegabits > 0;
  }
};

// Lives in memory that processes share, so it holds no pointers. It must start out as zeros, and has no
// constructor, so that only the pages in use are ever touched.
class LinkModel {
 public:
  static constexpr int kMaxNodes = 64;
  static constexpr int kMaxFlows = 1 << 16;
  static constexpr Nanoseconds kNever = INT64_MAX;
  // Bytes arrive in pieces of this size, or at the end of a write, as from a NIC that merges packets.
  static constexpr uint32_t kSegmentBytes = 64 << 10;

  void configure(const LinkShape& shape, uint64_t seed);
  const LinkShape& shape() const { return shape_; }
  // The most that one flow can have, in bytes a nanosecond.
  double flowRate() const;

  // A flow is one direction of a stream. Opening it again forgets what it held.
  void open(int flow, int fromNode, int toNode);
  void write(int flow, uint64_t bytes, Nanoseconds now);
  void advance(Nanoseconds now);

  // As of the last advance or write.
  uint64_t arrived(int flow) const { return flows_[flow].arrived; }
  bool isInFlight(int flow) const { return flows_[flow].count > 0; }
  // Nothing reaches the node before this, unless takeNews names it.
  Nanoseconds nextArrival(int node) const { return nextArrival_[node]; }
  // A mask of the nodes that have received something, or now expect it sooner and before `horizon`.
  uint64_t takeNews(Nanoseconds horizon);

 private:
  static constexpr uint32_t kMaxSegments = 512;

  struct Segment {
    Nanoseconds due;  // When its delay is over.
    uint64_t bytes;
  };
  struct Flow {
    int from, to;
    uint64_t arrived;
    double passed;  // Of the first segment.
    double rate;    // Bytes a nanosecond; 0 while the first segment waits out its delay.
    Nanoseconds nextEvent;
    uint32_t first, count;
    std::array<Segment, kMaxSegments> segments;

    Segment& at(uint32_t index) { return segments[(first + index) % kMaxSegments]; }
  };

  double linkRate() const;
  Nanoseconds drawJitter();
  void moveTo(Nanoseconds time);
  void shareLinks();
  void plan();

  LinkShape shape_;
  uint64_t random_;
  Nanoseconds clock_;
  Nanoseconds nextEvent_;
  uint64_t received_;
  std::array<Nanoseconds, kMaxNodes> nextArrival_;
  std::array<Nanoseconds, kMaxNodes> announcedArrival_;
  int busyCount_;
  std::array<int, kMaxFlows> busy_;
  std::array<Flow, kMaxFlows> flows_;
};

}  // namespace braid::tools::rig
