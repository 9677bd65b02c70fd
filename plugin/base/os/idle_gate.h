#pragma once

#include <atomic>
#include <cstdint>

#include "plugin/base/os/fd.h"

namespace braid {

// Saves the system calls on a socket that keeps having nothing to give or no room to take. The socket is
// parked in one epoll set, which a thread asks once for each sweep over its connections.
class IdleGate {
 public:
  // `events` is EPOLLIN or EPOLLOUT. The socket outlives the gate.
  IdleGate(const Fd& socket, uint32_t events) : socket_(socket), events_(events) {}
  IdleGate(const IdleGate&) = delete;
  IdleGate& operator=(const IdleGate&) = delete;
  ~IdleGate();

  bool worthTrying() { return !parked_ || woken(); }

  void record(bool moved) {
    triesWithoutProgress_ = moved ? 0 : triesWithoutProgress_ + 1;
    if (triesWithoutProgress_ >= kTriesBeforeParking) park();
  }

  void park();

 private:
  static constexpr uint32_t kTriesBeforeParking = 64;

  bool woken();

  const Fd& socket_;
  uint32_t events_;
  uint32_t triesWithoutProgress_ = 0;
  bool parked_ = false;
  uint64_t lastSweep_ = 0;
  const void* lastAsker_ = nullptr;
  std::atomic<bool>* ready_ = nullptr;
};

}  // namespace braid
