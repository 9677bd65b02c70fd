#include "plugin/codec/gate.h"

#include <algorithm>

namespace braid::codec {
namespace {

using namespace std::chrono_literals;

// Bytes that are this much later than the path explains have queued. Coding a piece takes far less.
constexpr Duration kQueueTime = 300us;
// Fewer may only be waiting for a delayed acknowledgement.
constexpr uint64_t kMinQueuedBytes = 16 << 10;
// An empty queue says nothing this long after the look was due.
constexpr Duration kMaxLateness = 1ms;
// A look costs a system call, so a link that keeps up gets few.
constexpr Duration kPauseWithoutQueue = 1ms;
constexpr Duration kLookInterval = 100us;
// Held acknowledgements drag the rate of a fast link down, but seldom to this.
constexpr uint64_t kMaxTrustedBytesPerSecond = 625'000'000;
// The start of each burst finds no queue, and must not end the coding.
constexpr int kScoreForAQueue = 3;
constexpr int kMaxQueueScore = 8;

// A thread that spends so much of its time in the kernel is the bottleneck itself, or shares a host with it.
constexpr double kMaxMovingShare = 0.6;
constexpr double kMaxBusyShare = 0.9;
constexpr Duration kLoadWindow = 8ms;

// A NIC can have a queue and still outrun the codec. One thread keeps up with this rate while it also decodes
// the other direction. Completions come in steps, so measuring it takes a longer look.
constexpr double kMaxNicBytesPerSecond = 1.5e9;
constexpr Duration kNicQueueTime = 2ms;

// NCCL's thread spins, so its processor time says nothing. The time in useful calls does.
struct ThreadLoad {
  void add(Duration& kind, Time start, Time now) {
    kind += now - start;
    const double window = secondsOf(now - windowStart);
    if (now - windowStart < kLoadWindow) return;
    isFull =
        secondsOf(moving) > kMaxMovingShare * window || secondsOf(moving + coding) > kMaxBusyShare * window;
    moving = coding = {};
    windowStart = now;
  }

  Time windowStart{};
  Duration moving{};
  Duration coding{};
  bool isFull = false;
  uint64_t movedByNic = 0;
};

thread_local ThreadLoad threadLoad;

}  // namespace

void countCodingTime(Time start, Time end) { threadLoad.add(threadLoad.coding, start, end); }

void MovingTime::count() const { threadLoad.add(threadLoad.moving, start_, Clock::now()); }

void countMovedByNic(uint64_t bytes) { threadLoad.movedByNic += bytes; }

bool Gate::isOpen() const {
  return mode_ == Compression::kAlways || (queueScore_ > 0 && (mover_ == Mover::kNic || !threadLoad.isFull));
}

void Gate::noteSent(uint64_t bytes) {
  if (mode_ != Compression::kAuto || mark_) return;
  if (const Time now = Clock::now(); now >= nextMark_)
    mark_ = {bytes, now, threadLoad.movedByNic, now + lookAfter()};
}

void Gate::noteProgress(const std::optional<LinkProgress>& progress, Time now) {
  if (!mark_) return;
  if (progress) minRoundTrip_ = progress->minRoundTrip;
  mark_->nextLook = std::max(mark_->nextLook, mark_->at + lookAfter());
  if (now < mark_->nextLook) return;
  if (static_cast<double>(threadLoad.movedByNic - mark_->movedByNic) >
      kMaxNicBytesPerSecond * secondsOf(now - mark_->at))
    return score(-kMaxQueueScore, now);
  if (!progress || progress->deliveredBytes + kMinQueuedBytes > mark_->bytes)
    return score(mark_->wasInTime || now - mark_->nextLook < kMaxLateness ? -1 : 0, now);
  // A busy TCP receiver holds its acknowledgement back, and then sends one for everything. So either the
  // link's rate must explain the wait, or a later acknowledgement must still fall short. A link that allows
  // bursts reports their rate, and a short queue has no later acknowledgement.
  const uint64_t rate = progress->bytesPerSecond;
  const bool isTrusted = rate > 0 && rate < kMaxTrustedBytesPerSecond;
  const auto queuedBytes = static_cast<double>(mark_->bytes - progress->deliveredBytes);
  const bool isSlow = isTrusted && queuedBytes > static_cast<double>(rate) * secondsOf(kQueueTime);
  if (!mark_->deliveredWhenDue) mark_->deliveredWhenDue = progress->deliveredBytes;
  if (mover_ == Mover::kNic || isSlow || progress->deliveredBytes > mark_->deliveredWhenDue)
    return score(kScoreForAQueue, now);
  mark_->nextLook = now + kLookInterval;
}

void Gate::score(int change, Time now) {
  queueScore_ = std::clamp(queueScore_ + change, 0, kMaxQueueScore);
  nextMark_ = queueScore_ > 0 ? Time() : now + kPauseWithoutQueue;
  mark_.reset();
}

Duration Gate::lookAfter() const {
  return minRoundTrip_ + (mover_ == Mover::kNic ? kNicQueueTime : kQueueTime);
}

}  // namespace braid::codec
