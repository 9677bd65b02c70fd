#pragma once

#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "net_ib/verbs/library.h"
#include "plugin/base/util/clock.h"

namespace braid::verbs {

// What an adapter says of its own accord. Whoever asks reads the events that have come, so there is no thread
// for it. Its calls are safe from any thread.
class Events {
 public:
  Events(ibv_context* context, std::string deviceName);

  // Asking the adapter takes its firmware's time, so it is asked after an event, and otherwise seldom.
  bool isActive(uint8_t port);
  // The adapter has failed as a whole.
  bool isDead();
  // Grows when a port's state, address or speed may have changed.
  uint32_t portChanges();

  // The event that has ended a queue pair, or null.
  const char* faultOf(const ibv_qp& qp);
  void forget(const ibv_qp& qp);

 private:
  struct PortState {
    bool active = true;
    uint32_t changesSeen = UINT32_MAX;
    Time askedAt{};
  };

  // Reads what has come, and gives the lock.
  std::unique_lock<std::mutex> update();
  void handle(const ibv_async_event& event);

  ibv_context* const context_;
  const std::string deviceName_;
  std::mutex mutex_;
  bool dead_ = false;
  uint32_t portChanges_ = 0;
  std::map<uint8_t, PortState> ports_;
  std::map<uint32_t, ibv_event_type> faults_;  // by the queue pair's number
};

}  // namespace braid::verbs
