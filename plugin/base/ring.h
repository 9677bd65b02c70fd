#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace braid {

// A queue of fixed capacity. The caller checks full() and empty().
template <class T, uint32_t kCapacity>
class Ring {
  static_assert((kCapacity & (kCapacity - 1)) == 0, "the indices wrap around");

 public:
  uint32_t size() const { return tail_ - head_; }
  bool empty() const { return head_ == tail_; }
  bool full() const { return size() == kCapacity; }

  T& operator[](uint32_t index) { return items_[(head_ + index) % kCapacity]; }
  T& front() { return (*this)[0]; }

  void push(const T& item) { items_[tail_++ % kCapacity] = item; }
  void pop() { ++head_; }
  void clear() { head_ = tail_; }

  // Keeps the order, and is cheap near the front.
  void erase(uint32_t index) {
    for (; index > 0; --index) (*this)[index] = (*this)[index - 1];
    pop();
  }

 private:
  uint32_t head_ = 0;
  uint32_t tail_ = 0;
  std::array<T, kCapacity> items_{};
};

}  // namespace braid
