#include "plugin/core/datapath/copy_ring.h"

#include "plugin/base/os/process.h"

namespace braid {
namespace {

constexpr uint32_t kGrowthBytes = 16 << 10;

struct CopyPool {
  // An equal share, so that the first busy connections leave some for later ones.
  size_t share() const { return kCopyPoolBytes / std::max<size_t>(rings, 1) / kGrowthBytes * kGrowthBytes; }

  bool take(size_t bytes) {
    if ((used += bytes) <= kCopyPoolBytes) return true;
    used -= bytes;
    return false;
  }

  std::atomic<size_t> used{0};
  std::atomic<size_t> rings{0};
};

uint32_t wholeSteps(uint32_t bytes) { return (bytes + kGrowthBytes - 1) / kGrowthBytes * kGrowthBytes; }

}  // namespace

// At its full size it has room for any message within the credit, wherever the ring wraps.
CopyRing::CopyRing(const wire::EagerLimits& limits)
    : maxCredit_(limits.creditBytes),
      pages_(wholeSteps(limits.creditBytes + wire::chargeFor(limits.messageBytes))) {}

CopyRing::~CopyRing() {
  auto& pool = perProcess<CopyPool>();
  pool.used -= size_ - kOwnBytes;
  if (sharesPool_) --pool.rings;
}

bool CopyRing::growOrWrap(uint32_t charge, uint32_t ahead) {
  if (ahead + charge > maxCredit_) return false;
  auto& pool = perProcess<CopyPool>();
  if (!std::exchange(sharesPool_, true)) ++pool.rings;
  const uint32_t wanted = wholeSteps(std::max(ahead, wrappedAt_ == 0 ? next_ : 0) + charge);
  if (wanted > size_ && wanted <= pages_.size()) {
    constrained_ = wanted > kOwnBytes + pool.share() || !pool.take(wanted - size_);
    if (!constrained_) size_ = wanted;
  }
  if (ahead + charge > credit()) return false;
  if (!fitsAtNext(charge) && wrappedAt_ == 0 && charge <= oldest_) wrappedAt_ = std::exchange(next_, 0);
  return fitsAtNext(charge);
}

// The far end is empty now, so this is when a ring gives back what is beyond its share.
void CopyRing::restart() {
  oldest_ = wrappedAt_ = 0;
  if (held_ == 0) next_ = 0;
  if (size_ > kOwnBytes)
    resize(std::max<size_t>(wholeSteps(next_),
                            std::min<size_t>(size_, kOwnBytes + perProcess<CopyPool>().share())));
}

void CopyRing::releaseMemory() {
  if (held_ != 0) return;
  resize(kOwnBytes);
  pages_.release(0, kOwnBytes);
  if (std::exchange(sharesPool_, false)) --perProcess<CopyPool>().rings;
}

void CopyRing::resize(uint32_t size) {
  if (size >= size_) return;
  pages_.release(size, size_ - size);
  perProcess<CopyPool>().used -= size_ - size;
  size_ = size;
}

}  // namespace braid
