// What the processes on one slow network share: the model, who listens where, and a way to wake each other.
#pragma once

#include <pthread.h>

#include <optional>

#include "tools/try/network/bell.h"

namespace braid::tools::rig {

// Starts out as zeros, as LinkModel does. A stream has two ends, numbered 2n for the one that connected and
// 2n + 1 for the one that accepted. Each sends on the flow of its own number.
class Fabric {
 public:
  // The longest sleep, for not everything that a thread may wait for rings a bell.
  static constexpr Nanoseconds kLongestNap = 2'000'000;

  static Nanoseconds now();

  void configure(const LinkShape& shape);
  const LinkShape& shape() const { return model_.shape(); }
  double maxBytesPerSecond() const { return model_.flowRate() * 1e9; }

  void noteListener(uint16_t port, int node) { listeners_[port] = static_cast<uint8_t>(node + 1); }
  std::optional<int> listenerOn(uint16_t port) const;

  // Hold the lock from before connecting until the stream is added, so that no acceptor looks too early.
  void lock();
  void unlock();
  int addStream(int fromNode, uint16_t fromPort, int toNode, uint16_t toPort);

  // These take the lock themselves.
  std::optional<int> acceptStream(uint16_t fromPort, uint16_t toPort);
  void closeEnd(int end);
  void noteSent(int end, size_t bytes);
  struct Inbox {
    size_t readable;
    bool expectsMore;
  };
  Inbox inbox(int end);
  // Of what this end has sent.
  uint64_t arrived(int end);
  Nanoseconds nextArrival(int node);

  void noteRead(int end, size_t bytes) { ends_[end].read += bytes; }

  // For the threads that serve a node's sockets, and for its GPUs.
  Bell& hostBell(int node) { return hostBells_[node]; }
  Bell& gpuBell(int node) { return gpuBells_[node]; }

 private:
  enum class State : uint8_t { kClosed, kUnaccepted, kOpen };
  struct End {
    State state;
    uint16_t port;
    std::atomic<uint64_t> read;
  };

  pthread_mutex_t mutex_;
  std::array<Bell, LinkModel::kMaxNodes> hostBells_;
  std::array<Bell, LinkModel::kMaxNodes> gpuBells_;
  std::array<std::atomic<uint8_t>, 1 << 16> listeners_;  // By port: the node plus one.
  int endsEverUsed_;
  std::array<End, LinkModel::kMaxFlows> ends_;
  LinkModel model_;
};

}  // namespace braid::tools::rig
