// Living in someone else's process, which may fork, handle signals and exit at any moment.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>

#include "plugin/base/util/status.h"

namespace braid {

namespace detail {
extern std::atomic<uint32_t> forkCount;
}

// Tells an object made by this process from one inherited through fork, whose threads and descriptors are
// gone and whose locks may be held for ever.
class ProcessMark {
 public:
  bool inherited() const { return forks_ != detail::forkCount.load(std::memory_order_relaxed); }

 private:
  uint32_t forks_ = detail::forkCount.load(std::memory_order_relaxed);
};

// No fork happens while the returned lock is held.
[[nodiscard]] std::unique_lock<std::mutex> holdOffFork();

namespace detail {
// A lock that a fork cannot leave held, and that does not hold forks off: constructors load libraries.
class BuildLock {
 public:
  void lock();
  void unlock() { holder_.store(0); }

 private:
  std::atomic<uint32_t> holder_{0};  // the holding process's fork count, plus 1
};
}  // namespace detail

// The one T of this process: made at first use, made anew in a forked child, and never destroyed, because
// threads may still use it while the process exits.
template <class T>
T& perProcess() {
  struct Instance {
    ProcessMark mark;
    T value;
    Instance* parents;  // keeps inherited instances reachable for leak checkers
  };
  static constinit std::atomic<Instance*> current{nullptr};
  static constinit detail::BuildLock building;
  Instance* instance = current.load(std::memory_order_acquire);
  if (instance == nullptr || instance->mark.inherited()) [[unlikely]] {
    const std::lock_guard lock(building);
    instance = current.load();
    if (instance == nullptr || instance->mark.inherited())
      current.store(instance = new Instance{{}, T(), instance});
  }
  return instance->value;
}

std::string hostName();

// Calls `work` on a new thread that takes none of the application's signals.
Status runOnThread(const char* name, std::function<void()> work);
// The same, for ever.
Status startThread(const char* name, std::function<void()> step);

}  // namespace braid
