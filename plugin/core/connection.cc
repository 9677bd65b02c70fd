#include "plugin/core/connection.h"

#include "plugin/base/log.h"
#include "plugin/base/text.h"

namespace braid {
namespace {

constexpr size_t kMessageQueueDepth = 32;
constexpr size_t kBulkQueueDepth = 16;
// Long enough that the gaps within a training step do not cost page faults.
constexpr int kQuietTicksBeforeRest = 8;

}  // namespace

Connection::Connection(Rail& rail, Side side, std::string peer)
    : rail_(rail), side_(side), peer_(std::move(peer)) {}

template <class Visit>
void Connection::forEachLane(Visit visit) {
  if (messageLane_) visit(messageLane_);
  if (returnLane_) visit(returnLane_);
  for (QueuedLane& lane : bulkLanes_) {
    if (lane) visit(lane);
  }
}

void Connection::attach(OpenedLane opened) {
  const std::lock_guard lock(mutex_);
  attachLocked(std::move(opened));
}

void Connection::attachLocked(OpenedLane opened) {
  if (failed()) return;
  const bool sends = side_ == Side::kSender;
  if (opened.role == LaneRole::kBulk) {
    if (bulkLanes_.size() <= opened.bulkIndex) bulkLanes_.resize(opened.bulkIndex + 1);
    QueuedLane& place = bulkLanes_[opened.bulkIndex];
    if (!place) place = {std::move(opened.lane), sends ? kBulkQueueDepth : 0};
    return;
  }
  QueuedLane& place = opened.role == LaneRole::kMessages ? messageLane_ : returnLane_;
  if (!place) place = {std::move(opened.lane), sends && &place == &messageLane_ ? kMessageQueueDepth : 1};
}

void Connection::withdraw(const Region* region) {
  const std::lock_guard lock(mutex_);
  if (hasOpenRequestIn(region)) fail({Blame::kPeer, "aborted: memory was deregistered with a request open"});
}

void Connection::tend() {
  if (hadTraffic_.exchange(false, std::memory_order_relaxed)) {
    quietTicks_ = 0;
    return;
  }
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return;
  progress(true);
  if (quietTicks_ > kQuietTicksBeforeRest || ++quietTicks_ <= kQuietTicksBeforeRest) return;
  releaseMemory();
  forEachLane([](QueuedLane& lane) { lane->rest(); });
}

void Connection::close() {
  const std::lock_guard lock(mutex_);
  forEachLane([](QueuedLane& lane) { lane.fence(); });
  fail({Blame::kUsage, "the connection is closed"});
}

void Connection::progress(bool tending) {
  if (failed()) return;
  if (const Status status = advance(tending); !status.ok()) fail(status);
}

void Connection::fail(const Status& cause) {
  if (failed()) return;
  failure_ = cause;
  if (QueuedLane& lane = side_ == Side::kSender ? messageLane_ : backLane()) {
    const std::string& text = cause.message();
    lane.push(wire::packet(wire::Fault{.blame = cause.blame()},
                           reinterpret_cast<const std::byte*>(text.data()),
                           std::min<size_t>(text.size(), wire::kMostFaultBytes)));
    (void)lane.flush();  // if this fails, the peer learns from the closed lanes
  }
  forEachLane([](QueuedLane& lane) { lane.fence(); });
}

Status Connection::reportFailure(const Status& cause) {
  if (!std::exchange(failureReported_, true)) {
    log::warn(format("%s %s over %s on %s failed: %s",
                     side_ == Side::kSender ? "sending to" : "receiving from", peer_.c_str(),
                     rail_.info().transportName.c_str(), rail_.info().name.c_str(), cause.message().c_str()));
  }
  return cause;
}

Result<std::byte*> Connection::placeFault(uint32_t size) {
  if (size > faultText_.size()) return malformed(format("a fault text of %u bytes", size));
  return reinterpret_cast<std::byte*>(faultText_.data());
}

Status Connection::faultLanded(const Label& label, uint32_t size) const {
  return {wire::checkedBlame(std::bit_cast<wire::Fault>(label).blame),
          "the peer reports: " + printable({faultText_.data(), size})};
}

Status Connection::unexpectedPacket(const Label& label, uint32_t size) {
  return malformed(format("an unexpected packet of kind %u with %u bytes", label[0] & 0xff, size));
}

Status oversized(uint32_t size, uint32_t capacity, int tag) {
  return {Blame::kUsage,
          format("a send of %u bytes (tag %d) is larger than its receive of %u bytes; every rank "
                 "must make the same NCCL calls with the same sizes and NCCL_ settings",
                 size, tag, capacity)};
}

}  // namespace braid
