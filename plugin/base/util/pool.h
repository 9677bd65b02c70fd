#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <span>

namespace braid {

// A fixed set of plain objects, handed out most recently returned first so that few cache lines are in use.
// Each is made at its first use, so the pages of the others stay untouched.
template <class T, size_t kCapacity>
class Pool {
  static_assert(kCapacity <= 256, "an index is one byte");
  static_assert(std::is_trivially_destructible_v<T>);

 public:
  Pool() {}
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;

  // Null when all are in use.
  T* take() {
    if (freeCount_ > 0) [[likely]]
      return &items_[free_[--freeCount_]];
    const uint32_t index = made_.load(std::memory_order_relaxed);
    if (index == kCapacity) return nullptr;
    T* item = std::construct_at(&items_[index]);
    made_.store(index + 1, std::memory_order_release);
    return item;
  }
  void giveBack(T* item) { free_[freeCount_++] = indexOf(item); }

  size_t indexOf(const T* item) const { return item - items_; }
  // Those that have ever been taken. Safe from any thread.
  std::span<T> all() { return {items_, made_.load(std::memory_order_acquire)}; }

 private:
  uint32_t freeCount_ = 0;
  std::atomic<uint32_t> made_{0};
  std::array<uint8_t, kCapacity> free_;
  union {
    T items_[kCapacity];
  };
};

}  // namespace braid
