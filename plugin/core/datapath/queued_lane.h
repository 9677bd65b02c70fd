#pragma once

#include <memory>
#include <vector>

#include "plugin/base/util/ring.h"
#include "plugin/transport/lane.h"

namespace braid {

// A lane and the frames that it has not taken yet.
class QueuedLane {
 public:
  QueuedLane() = default;
  QueuedLane(std::unique_ptr<Lane> lane, size_t depth) : lane_(std::move(lane)), depth_(depth) {
    queue_.reserve(depth + 1);                              // a fault always fits
    if (depth > 1) watched_ = std::make_unique<Watches>();  // the other lanes carry only reports
  }

  explicit operator bool() const { return lane_ != nullptr; }
  Lane* operator->() const { return lane_.get(); }

  bool empty() const { return queue_.empty(); }
  bool full() const { return queue_.size() >= depth_ || (watched_ && watched_->full()); }

  // Gives the count that the lane's settled() must reach for this frame.
  uint64_t push(const Frame& frame) {
    queue_.push_back(frame);
    return ++pushed_;
  }

  // Also counts the frame in `unsettled`, until noteSettled() finds it settled.
  void pushCounted(const Frame& frame, uint16_t& unsettled, bool isStripe) {
    watched_->push({push(frame), &unsettled, isStripe ? frame.size : 0});
    ++unsettled;
  }

  void noteSettled() {
    if (!watched_ || watched_->empty() || !lane_) return;
    for (const uint64_t settled = lane_->settled();
         !watched_->empty() && watched_->front().settledAt <= settled; watched_->pop()) {
      --*watched_->front().unsettled;
      settledStripeBytes_ += watched_->front().stripeBytes;
    }
  }
  bool awaitsSettling() const { return watched_ && !watched_->empty(); }
  // A running total, which wraps around.
  uint32_t settledStripeBytes() const { return settledStripeBytes_; }

  Status flush() {
    if (queue_.empty()) return {};
    auto taken = lane_->send(queue_);
    BRAID_TRY(taken.status());
    queue_.erase(queue_.begin(), queue_.begin() + static_cast<ptrdiff_t>(*taken));
    return {};
  }

  void fence() {
    lane_.reset();
    queue_.clear();
    for (; watched_ && !watched_->empty(); watched_->pop()) --*watched_->front().unsettled;
  }

  uint64_t pushed() const { return pushed_; }

  uint8_t rail = 0;
  uint8_t path = 0;
  bool linkWasUp = false;
  uint32_t retransmitsCounted = 0;

 private:
  struct Watch {
    uint64_t settledAt;
    uint16_t* unsettled;
    uint32_t stripeBytes;
  };

  using Watches = Ring<Watch, 32>;

  std::unique_ptr<Lane> lane_;
  size_t depth_ = 0;
  uint64_t pushed_ = 0;
  uint32_t settledStripeBytes_ = 0;
  std::vector<Frame> queue_;
  std::unique_ptr<Watches> watched_;
};

}  // namespace braid
