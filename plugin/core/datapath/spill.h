#pragma once

#include <memory>
#include <new>

#include "plugin/core/datapath/credit_ring.h"

namespace braid {

struct Slot;

// Eager messages that came before their receive, or are for GPU memory. Credit returns in arrival order, so a
// tag that nobody receives soon sends the others by grant, and blocks none.
class Spill {
 public:
  struct Entry {
    int tag;
    uint32_t size;
    bool landed = false;
    bool delivered = false;
    Slot* slot = nullptr;  // the buffer that it has been matched with
    Entry* next = nullptr;

    std::byte* data() { return reinterpret_cast<std::byte*>(this) + wire::chargeFor(0); }
  };
  static_assert(sizeof(Entry) <= wire::chargeFor(0));

  // Null if the sender has overdrawn its credit. Most connections never need the ring, so the first entry
  // makes it.
  Entry* add(int tag, uint32_t size, const wire::EagerLimits& limits) {
    if (!ring_) ring_ = std::make_unique<CreditRing>(limits_ = limits);
    if (size > limits_.messageBytes) return nullptr;
    if (!ring_->fits(wire::chargeFor(size))) return nullptr;
    auto* entry = new (ring_->take(wire::chargeFor(size))) Entry{tag, size};
    (oldest_ == nullptr ? oldest_ : newest_->next) = entry;
    return newest_ = entry;
  }

  Entry* oldestUnmatched(int tag) const {
    Entry* entry = oldest_;
    while (entry != nullptr && (entry->tag != tag || entry->slot != nullptr)) entry = entry->next;
    return entry;
  }

  // Gives the credit that this frees.
  uint32_t markDelivered(Entry& entry) {
    entry.delivered = true;
    const uint32_t before = ring_->held();
    for (; oldest_ != nullptr && oldest_->delivered; oldest_ = oldest_->next)
      ring_->free(wire::chargeFor(oldest_->size));
    return before - ring_->held();
  }

  void releaseMemory() {
    if (ring_) ring_->releaseMemory();
  }

 private:
  wire::EagerLimits limits_{};
  std::unique_ptr<CreditRing> ring_;
  Entry* oldest_ = nullptr;
  Entry* newest_ = nullptr;
};

}  // namespace braid
