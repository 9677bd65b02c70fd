#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace braid {

// A fixed set of objects, handed out most recently returned first so that few cache lines are in use.
template <class T, size_t kCapacity>
class Pool {
  static_assert(kCapacity <= 256, "an index is one byte");

 public:
  Pool() {
    for (size_t i = 0; i < kCapacity; ++i) free_[i] = kCapacity - 1 - i;
  }
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;

  // Null when all are in use.
  T* take() { return freeCount_ == 0 ? nullptr : &items_[free_[--freeCount_]]; }
  void giveBack(T* item) { free_[freeCount_++] = item - items_.data(); }

  std::array<T, kCapacity>& all() { return items_; }

 private:
  size_t freeCount_ = kCapacity;
  std::array<uint8_t, kCapacity> free_;
  std::array<T, kCapacity> items_{};
};

}  // namespace braid
