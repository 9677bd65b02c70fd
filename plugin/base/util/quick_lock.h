#pragma once

#include <sched.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace braid {

// For what one thread locks several times for each message, and others hardly ever. Unlike a mutex it
// unlocks with a plain store, so a waiter has to poll.
class QuickLock {
 public:
  bool try_lock() { return !held_.exchange(true, std::memory_order_acquire); }

  void lock() {
    if (!try_lock()) [[unlikely]]
      wait();
  }

  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  [[gnu::cold]] void wait() {
    constexpr int kYieldsBeforeSleeping = 100;
    for (int yields = 0; yields < kYieldsBeforeSleeping; ++yields, sched_yield()) {
      if (try_lock()) return;
    }
    while (!try_lock()) std::this_thread::sleep_for(std::chrono::microseconds(20));
  }

  std::atomic<bool> held_{false};
};

}  // namespace braid
