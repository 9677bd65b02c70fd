#pragma once

#include <cstdint>
#include <memory>

namespace braid {

// A queue of fixed capacity, for plain values. The caller checks full() and empty(). It starts again at the
// front whenever it empties, so a queue that stays short keeps little of its storage resident.
template <class T, uint32_t kCapacity>
class Ring {
  static_assert((kCapacity & (kCapacity - 1)) == 0, "the indices wrap around");

 public:
  Ring() {}  // leaves the storage untouched

  uint32_t size() const { return tail_ - head_; }
  bool empty() const { return head_ == tail_; }
  bool full() const { return size() == kCapacity; }

  T& operator[](uint32_t index) { return items_[(head_ + index) % kCapacity]; }
  T& front() { return (*this)[0]; }

  void push(const T& item) { std::construct_at(&items_[tail_++ % kCapacity], item); }
  void pop() {
    if (++head_ == tail_) head_ = tail_ = 0;
  }

  // Keeps the order, and is cheap near the front.
  void erase(uint32_t index) {
    for (; index > 0; --index) (*this)[index] = (*this)[index - 1];
    pop();
  }

 private:
  uint32_t head_ = 0;
  uint32_t tail_ = 0;
  union {
    T items_[kCapacity];
  };
};

}  // namespace braid
