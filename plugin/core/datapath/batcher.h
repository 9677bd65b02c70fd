#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace braid {

// Holds a small send back for one test, so that more can join its system call. Where sends keep coming
// alone that only delays them, so they then leave at the first, but for a trial now and then.
class Batcher {
 public:
  static constexpr uint32_t kSingleSendsBeforeBypass = 4;
  static constexpr uint32_t kSendsForEachTrial = 16;

  void posted(size_t size) {
    bytes_ += std::max(size, kMinBytesCounted);
    ++sends_;
    mayGather_ = singleSends_ < kSingleSendsBeforeBypass || singleSends_ % kSendsForEachTrial == 0;
  }

  // Asked by each test that finds its request open.
  bool holds() { return std::exchange(mayGather_, false) && bytes_ < kMaxBytes; }

  void flushed() {
    if (sends_ > 0) singleSends_ = sends_ == 1 ? singleSends_ + 1 : 0;
    sends_ = 0;
    bytes_ = 0;
  }

 private:
  static constexpr size_t kMaxBytes = 128 << 10;
  static constexpr size_t kMinBytesCounted = 2 << 10;

  size_t bytes_ = 0;
  uint32_t sends_ = 0;
  uint32_t singleSends_ = 0;  // batches of one in a row
  bool mayGather_ = false;
};

}  // namespace braid
