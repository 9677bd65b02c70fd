// A rank's connections, driven as NCCL's proxy drives them: by one thread, in sweeps.
#pragma once

#include <sched.h>

#include <vector>

#include "tools/bench/stream.h"

namespace braid::bench {

// Both ranks send the same number of messages and marks, so each knows what to expect from its own counts.
struct Connection {
  Sender sender;
  Receiver receiver;

  bool hasPeersMarks() const { return receiver.marks() >= sender.marks(); }
  bool isSettled() const {
    return sender.isDone() && hasPeersMarks() && receiver.messages() >= sender.messages();
  }
};

class Proxy {
 public:
  Proxy(Net& net, int rank, bool yield) : net_(net), rank_(rank), yield_(yield) {}

  // The handles are for the peer's connect().
  std::vector<Handle> listen(int count);
  // The first `busyCount` connections carry messages of `messageBytes`; the others hold one idle receive.
  void connect(std::vector<Handle> peerHandles, int busyCount, size_t messageBytes);

  std::span<Connection> busy() { return std::span(connections_).first(busyCount_); }

  template <class Condition>
  void sweepUntil(Condition condition) {
    while (!condition()) pauseUnless(sweep());
  }
  // Sweeps until the busy connections have sent and received all that is due.
  void settle();
  // Meets the peer. What follows is checked with `coverage`.
  void beginPhase(Coverage coverage);
  // Completes every open receive, the idle ones with a small message.
  void drain();

  void closeReceivers();
  // Returns the bytes that were sent.
  uint64_t closeSenders();

 private:
  bool sweep();
  void pauseUnless(bool moved) const {
    if (yield_ && !moved) sched_yield();
  }

  Net& net_;
  int rank_;
  bool yield_;
  Coverage coverage_ = Coverage::kEveryByte;
  std::vector<void*> listeners_;
  std::vector<Connection> connections_;
  size_t busyCount_ = 0;
};

}  // namespace braid::bench
