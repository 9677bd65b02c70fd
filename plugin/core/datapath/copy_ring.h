#pragma once

#include "plugin/base/os/pages.h"
#include "plugin/core/wire/packets.h"

namespace braid {

// What all senders of a process may spend on copies for a replay, beyond a ring's own bytes.
inline constexpr size_t kCopyPoolBytes = 48 << 20;

// A sender's copies of eager messages, freed in the order taken. It grows by its share of the process's pool.
// The pages themselves are never passed on to another ring, because the kernel may still be sending from
// them.
class CopyRing {
 public:
  static constexpr uint32_t kOwnBytes = 16 << 10;

  explicit CopyRing(const wire::EagerLimits& limits);
  CopyRing(const CopyRing&) = delete;
  ~CopyRing();

  // How much may be ahead of the receiver now.
  uint32_t credit() const { return std::min(maxCredit_, size_); }
  // The pool has not given it all that it wanted.
  bool isConstrained() const { return constrained_; }

  // `ahead` is what the receiver has not released. After true, take() may follow.
  bool makeRoom(uint32_t charge, uint32_t ahead) {
    if (fitsAtNext(charge) && std::max(ahead, held_) + charge <= credit()) [[likely]]
      return true;
    return growOrWrap(charge, std::max(ahead, held_));
  }

  std::byte* take(uint32_t charge) {
    held_ += charge;
    return pages_.data() + std::exchange(next_, next_ + charge);
  }

  void free(uint32_t charge) {
    held_ -= charge;
    oldest_ += charge;
    if (held_ == 0 || oldest_ == wrappedAt_) restart();
  }

  void releaseMemory();

 private:
  bool fitsAtNext(uint32_t charge) const { return next_ + charge <= (wrappedAt_ == 0 ? size_ : oldest_); }
  bool growOrWrap(uint32_t charge, uint32_t ahead);
  void restart();
  void resize(uint32_t size);

  const uint32_t maxCredit_;
  Pages pages_;
  uint32_t size_ = kOwnBytes;
  uint32_t oldest_ = 0;
  uint32_t next_ = 0;
  uint32_t wrappedAt_ = 0;  // the end of the older copies, while the newer ones are in front of them
  uint32_t held_ = 0;
  bool constrained_ = false;
  bool sharesPool_ = false;
};

}  // namespace braid
