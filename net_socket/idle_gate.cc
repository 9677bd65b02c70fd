#include "net_socket/idle_gate.h"

#include <array>
#include <deque>
#include <mutex>
#include <vector>

#include "plugin/base/os/epoll.h"

namespace braid::socket {
namespace {

using Bell = std::atomic<bool>;

// Bells are reused and never freed, so asking needs no lock: a late event costs one needless try.
class ParkingLot {
 public:
  Bell* lendBell() {
    const std::lock_guard lock(mutex_);
    if (spare_.empty()) {
      spare_.reserve(2 * bells_.size() + 1);  // leave() cannot fail
      return &bells_.emplace_back(false);
    }
    Bell* bell = spare_.back();
    spare_.pop_back();
    return bell;
  }

  // One-shot, so that waking costs no system call.
  bool park(const Fd& socket, uint32_t events, Bell* bell) {
    bell->store(false);
    return epoll_.watch(socket.get(), events | EPOLLONESHOT, reinterpret_cast<uintptr_t>(bell)).ok();
  }

  void leave(const Fd& socket, Bell* bell) {
    epoll_.forget(socket.get());
    const std::lock_guard lock(mutex_);
    spare_.push_back(bell);
  }

  void ringReady() {
    std::array<epoll_event, 256> room;
    for (const epoll_event& event : epoll_.wait(room, 0))
      reinterpret_cast<Bell*>(event.data.u64)->store(true);
  }

 private:
  Epoll epoll_;
  std::mutex mutex_;
  std::deque<Bell> bells_;
  std::vector<Bell*> spare_;
};

// How often this thread has asked the epoll set.
thread_local uint64_t sweep = 0;

}  // namespace

IdleGate::~IdleGate() {
  if (bell_ != nullptr) perProcess<ParkingLot>().leave(socket_, bell_);
}

void IdleGate::park() {
  if (parked_) return;
  auto& lot = perProcess<ParkingLot>();
  if (bell_ == nullptr) bell_ = lot.lendBell();
  parked_ = lot.park(socket_, events_, bell_);
  fruitlessTries_ = 0;
}

bool IdleGate::woken() {
  // Coming back here with the set not asked in between means that a sweep is complete.
  if (lastSweep_ == sweep && !bell_->load(std::memory_order_relaxed)) {
    perProcess<ParkingLot>().ringReady();
    ++sweep;
  }
  lastSweep_ = sweep;
  parked_ = !bell_->load(std::memory_order_relaxed);
  return !parked_;
}

}  // namespace braid::socket
