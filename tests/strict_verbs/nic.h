// A process's share of the adapters: every object under one lock, and the thread that moves data.
#pragma once

#include <pthread.h>

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <map>
#include <set>

#include "tests/strict_verbs/fabric.h"

namespace strict_verbs {

struct QueuePair;
struct Region;

using Nanoseconds = int64_t;
inline constexpr Nanoseconds kNever = INT64_MAX;
inline constexpr Nanoseconds kSecond = 1'000'000'000;
Nanoseconds now();

struct Counters {
  uint64_t openContexts, liveRegions, registrations, relaxedRegions, liveQueuePairs, stoppedQueuePairs;
  uint64_t requests, sends, writes, writesWithImmediate, reads, inlined, doorbells, signalled;
  uint64_t serviceLevel, trafficClass, timeout, retryCount, partitionIndex, gidIndex;
};

// How librdmacm hears from the fabric.
class ConnectionListener {
 public:
  virtual ~ConnectionListener() = default;
  virtual void onPacket(const Packet& packet) = 0;
  virtual void onNodeLost(uint32_t node) = 0;
  // Gives the next deadline.
  virtual Nanoseconds expire() = 0;
};

struct Nic {
  // An unused machine-wide number, or 0. The first one opens the fabric and starts the thread.
  uint32_t takeNumber();
  void progress();
  void progressBy(Nanoseconds time) { dueAt = time < dueAt ? time : dueAt; }
  // Lets a polling thread do the work, which is faster than waking another on a busy machine.
  void lendThread();

  pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  Fabric fabric;
  Counters counters{};
  std::vector<Device*> devices;
  std::set<const void*> handles;
  std::set<uint32_t> numbers;
  std::map<uint32_t, Region*> regions;
  std::map<uint32_t, QueuePair*> queuePairs;
  std::set<uint32_t> busyQueuePairs;
  ConnectionListener* connections = nullptr;
  uint32_t lastKey = 0x1000;
  uint32_t lastNumber = 0;
  size_t pinnedBytes = 0;

  int alarm = -1;
  Nanoseconds dueAt = kNever;
  Nanoseconds asleepUntil = 0;
  std::atomic<Nanoseconds> lastProgress = 0;
  Nic* beforeFork = nullptr;  // Keeps what the parent owned reachable for leak checkers.
};

// A forked child gets a new one.
Nic& nic();

// Holds the lock for one library call, and sets going whatever the call queued.
class Call {
 public:
  Call();
  explicit Call(const void* handle);
  Call(const Call&) = delete;
  ~Call();
};

void requireLive(const void* handle);

template <class T>
T* adopt(T* object) {
  nic().handles.insert(object);
  return object;
}

template <class T>
void retire(T* object) {
  nic().handles.erase(object);
  delete object;
}

template <class Key, class T>
T* lookUp(const std::map<Key, T*>& map, Key key) {
  const auto found = map.find(key);
  return found == map.end() ? nullptr : found->second;
}

inline std::nullptr_t nullWith(int error) {
  errno = error;
  return nullptr;
}

}  // namespace strict_verbs
