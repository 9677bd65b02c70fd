#include "plugin/base/os/idle_gate.h"

#include <array>
#include <deque>
#include <mutex>
#include <vector>

#include "plugin/base/os/epoll.h"

namespace braid {
namespace {

using ReadyFlag = std::atomic<bool>;

// Flags are reused and never freed, so asking needs no lock: a late event costs one needless try.
class IdleSockets {
 public:
  ReadyFlag* takeFlag() {
    const std::lock_guard lock(mutex_);
    if (spare_.empty()) {
      spare_.reserve(2 * flags_.size() + 1);  // leave() cannot fail
      return &flags_.emplace_back(false);
    }
    ReadyFlag* ready = spare_.back();
    spare_.pop_back();
    return ready;
  }

  // One-shot, so that waking costs no system call.
  bool park(const Fd& socket, uint32_t events, ReadyFlag* ready) {
    ready->store(false);
    return epoll_.watch(socket.get(), events | EPOLLONESHOT, reinterpret_cast<uintptr_t>(ready)).ok();
  }

  void leave(const Fd& socket, ReadyFlag* ready) {
    epoll_.forget(socket.get());
    const std::lock_guard lock(mutex_);
    spare_.push_back(ready);
  }

  void flagReady() {
    std::array<epoll_event, 256> room;
    for (const epoll_event& event : epoll_.wait(room, 0))
      reinterpret_cast<ReadyFlag*>(event.data.u64)->store(true);
  }

 private:
  Epoll epoll_;
  std::mutex mutex_;
  std::deque<ReadyFlag> flags_;
  std::vector<ReadyFlag*> spare_;
};

// How often this thread has asked the epoll set.
thread_local uint64_t sweep = 0;

}  // namespace

IdleGate::~IdleGate() {
  if (ready_ != nullptr) perProcess<IdleSockets>().leave(socket_, ready_);
}

void IdleGate::park() {
  if (parked_) return;
  auto& idle = perProcess<IdleSockets>();
  if (ready_ == nullptr) ready_ = idle.takeFlag();
  parked_ = idle.park(socket_, events_, ready_);
  triesWithoutProgress_ = 0;
}

bool IdleGate::woken() {
  // Coming back here with the set not asked in between means that a sweep is complete.
  // Another thread's count says nothing about this one's.
  const bool newThread = std::exchange(lastAsker_, &sweep) != &sweep;
  if ((newThread || lastSweep_ == sweep) && !ready_->load(std::memory_order_relaxed)) {
    perProcess<IdleSockets>().flagReady();
    ++sweep;
  }
  lastSweep_ = sweep;
  parked_ = !ready_->load(std::memory_order_relaxed);
  return !parked_;
}

}  // namespace braid
