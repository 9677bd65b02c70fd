// The two ends of a one-way connection, each advanced a step at a time.
// Besides messages they carry marks: empty messages with which the ranks agree where a phase ends.
#pragma once

#include <array>
#include <limits>

#include "tools/bench/case.h"
#include "tools/bench/net.h"
#include "tools/bench/payload.h"

namespace braid::bench {

inline constexpr uint64_t kEndless = std::numeric_limits<uint64_t>::max();

struct StreamShape {
  uint64_t id;  // The same at both ends.
  size_t messageBytes;
  int depth;  // A power of two, up to kDepth.
};

// A registered buffer with a slot for each open request.
class SlotRing {
 public:
  SlotRing(Net& net, void* comm, size_t slotBytes, int depth);

  bool hasRoom() const { return posted_ - done_ < depth_; }
  bool isEmpty() const { return posted_ == done_; }
  uint64_t posted() const { return posted_; }
  char* nextSlot() const { return slot(posted_); }

  // These return false when the net wants to be asked again.
  bool postSend(size_t bytes) { return push(net_.isend(comm_, nextSlot(), bytes, region_)); }
  bool postReceive() { return push(net_.irecv(comm_, nextSlot(), slotBytes_, region_)); }
  // The oldest request's slot if it is done, else null.
  const char* testOldest(int& bytes);

  // Deregisters the buffer and hands back the comm.
  void* release();

 private:
  size_t indexOf(uint64_t step) const { return step & (depth_ - 1); }
  char* slot(uint64_t step) const { return memory_ + indexOf(step) * slotBytes_; }
  bool push(void* request);

  Net& net_;
  void* comm_;
  size_t slotBytes_;
  uint64_t depth_;
  char* memory_;
  void* region_;
  std::array<void*, kDepth> requests_{};
  uint64_t posted_ = 0;
  uint64_t done_ = 0;
};

class Sender {
 public:
  Sender(Net& net, void* comm, StreamShape shape);

  // Counts run from the start of the connection.
  void sendUpTo(uint64_t messages) { goal_ = messages; }
  // Marks go ahead of any message not yet posted.
  void mark(int count) { marks_ += count; }
  // Posts at most one send and tests the oldest. Returns whether anything moved.
  bool step(Coverage coverage);

  uint64_t goal() const { return goal_; }
  uint64_t messages() const { return messages_; }
  uint64_t marks() const { return marks_; }
  uint64_t bytes() const { return messages_ * shape_.messageBytes; }
  bool isDone() const { return messages_ == goal_ && marksPosted_ == marks_ && ring_.isEmpty(); }
  void* release() { return ring_.release(); }

 private:
  bool post(Coverage coverage);

  StreamShape shape_;
  SlotRing ring_;
  uint64_t goal_ = 0;
  uint64_t messages_ = 0;
  uint64_t marks_ = 0;
  uint64_t marksPosted_ = 0;
  bool nextSlotIsWritten_ = false;
};

class Receiver {
 public:
  Receiver(Net& net, void* comm, StreamShape shape);

  // Receives are posted ahead, until there have been this many in all.
  void postUpTo(uint64_t receives) { limit_ = receives; }
  // Posts at most one receive and tests the oldest. Returns whether anything moved.
  bool step(Coverage coverage);

  uint64_t messages() const { return messages_; }
  uint64_t marks() const { return marks_; }
  uint64_t messagesBeforeLastMark() const { return messagesBeforeLastMark_; }
  void* release() { return ring_.release(); }

 private:
  StreamShape shape_;
  SlotRing ring_;
  uint64_t limit_ = kEndless;
  uint64_t messages_ = 0;
  uint64_t marks_ = 0;
  uint64_t messagesBeforeLastMark_ = 0;
};

}  // namespace braid::bench
