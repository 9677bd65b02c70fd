#pragma once

#include "plugin/base/os/pages.h"
#include "plugin/core/wire/packets.h"

namespace braid {

// A receiver's storage for eager messages, freed in the order taken. The user keeps what it holds within the
// credit, and then a new piece can never overlap a held one.
class CreditRing {
 public:
  explicit CreditRing(const wire::EagerLimits& limits)
      : credit_(limits.creditBytes), pages_(credit_ + wire::chargeFor(limits.messageBytes)) {}

  uint32_t held() const { return held_; }
  bool fits(uint32_t charge) const { return held_ + charge <= credit_; }

  std::byte* take(uint32_t charge) {
    if (held_ == 0 || next_ + charge > pages_.size()) next_ = 0;
    held_ += charge;
    return pages_.data() + std::exchange(next_, next_ + charge);
  }

  void free(uint32_t charge) { held_ -= charge; }

  void releaseMemory() {
    if (held_ == 0 && std::exchange(next_, 0) != 0) pages_.release();
  }

 private:
  uint32_t credit_;
  Pages pages_;
  uint32_t next_ = 0;
  uint32_t held_ = 0;
};

}  // namespace braid
