#include "plugin/core/connection/recv_connection.h"

#include <cinttypes>

#include "plugin/base/util/bytes.h"
#include "plugin/base/util/log.h"
#include "plugin/base/util/text.h"

namespace braid {

RecvConnection::RecvConnection(PeerPaths peerPaths) : Connection(std::move(peerPaths), Side::kReceiver) {}

// A failed connection still takes receives: what was spilled before the peer left is theirs.
Result<Request*> RecvConnection::receive(std::span<const RecvBuffer> buffers, bool standing) {
  const std::lock_guard lock(mutex_);
  auto request = matcher_.post(buffers);
  if (!request.ok()) [[unlikely]] {
    fail(request.status());
    return reportFailure(request.status());
  }
  if (*request == nullptr) return nullptr;
  if (state() == State::kReconnecting && !pending()) [[unlikely]]
    wake();
  ++openRequests_;
  (*request)->standing = standing;
  if (!standing) meter_.posted(*request, buffers[0].tag);
  noteTraffic();
  if (confirms_ && !isOver() && grantsDue()) report(false);
  return *request;
}

Result<bool> RecvConnection::test(Request& request, int* sizes) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) [[unlikely]]
    return false;
  if (request.isFlush) return testFlush(static_cast<FlushRequest&>(request));
  auto& receive = static_cast<RecvRequest&>(request);
  if (!done(receive)) {
    progress();
    if (!done(receive)) return isOver() ? Result<bool>(reportFailure()) : false;
  }
  for (uint32_t i = 0; i < receive.count; ++i) {
    if (sizes != nullptr) sizes[i] = static_cast<int>(receive.slots[i].size);
    meter_.carried(receive.slots[i].size);
  }
  if (!receive.standing) meter_.finished(&receive);
  --openRequests_;
  ++receives_;
  groupedReceives_ += receive.count > 1 ? 1 : 0;
  matcher_.retire(receive);
  return true;
}

Result<Request*> RecvConnection::flush(const Registration& memory, const std::byte* data) {
  const std::lock_guard lock(mutex_);
  if (FlushRequest* request = flushes_.take()) {
    *request = {{this, true}, &memory, data};
    const bool started = registry_.startFlush(memory, data, request->tickets);
    if (started && request->tickets != MemoryRegistry::FlushTickets{}) return request;
    flushes_.giveBack(request);
    if (started) return nullptr;
  }
  BRAID_TRY(registry_.flush(memory, data));
  return nullptr;
}

// After a fault it takes the slow way, which reconnects and tries other NICs.
Result<bool> RecvConnection::testFlush(FlushRequest& request) {
  auto flushed = registry_.hasFlushed(request.tickets);
  if (flushed.ok() && !*flushed) return false;
  if (!flushed.ok()) {
    const Status again =
        registry_.has(request.memory) ? registry_.flush(*request.memory, request.data) : errors::aborted();
    if (!again.ok()) return reportFailure(again);
  }
  flushes_.giveBack(&request);
  return true;
}

// The last acknowledgement finishes sends whose own completion the closing would cut off.
void RecvConnection::close() {
  const std::lock_guard lock(mutex_);
  if (!isOver() && senderListens_ && lanes_.back().empty() && matcher_.landed() != reported_.landed) {
    sendReport(false);
    (void)lanes_.back().flush();
  }
  if (groupedReceives_ > 0) {
    log::detail(format("from %s, %" PRIu64 " of %" PRIu64 " receives had several buffers",
                       peerPaths_.peerName.c_str(), groupedReceives_, receives_));
  }
  end();
}

// NCCL may make no further call after "done", so the sender's acknowledgement must have left by then.
bool RecvConnection::done(const RecvRequest& request) {
  if (request.missing != 0) return false;
  return request.reportsOwed <= settledReports_ || isOver() ||
         (senderListens_ && request.reportsOwed <= lanes_.back()->settled());
}

Status RecvConnection::advance(bool inTick) {
  inTick_ = inTick;
  const uint32_t matchedBefore = matcher_.matched();
  Status polled = lanes_.messages ? lanes_.messages->poll(*this) : Status();
  // On a rail that confirms, a chunk that has overtaken its claim holds nothing up.
  const Status bulk = !confirms_ || inTick || matcher_.awaitsChunks() ? pollBulkLanes() : Status();
  // A sender's last messages may have come between the two polls, just before it closed its lanes.
  if (!bulk.ok() && polled.ok() && lanes_.messages) polled = lanes_.messages->poll(*this);
  finishInPlace();
  BRAID_TRY(blaming(lanes_.messages, polled));
  BRAID_TRY(bulk);
  report(matcher_.matched() == matchedBefore);
  return {};
}

void RecvConnection::finishInPlace() {
  const bool finished = matcher_.finishInPlace(confirms_ ? 0 : reports_ + 1);
  senderWaits_ |= finished && !confirms_;
}

void RecvConnection::report(bool idle) {
  if (!senderListens_) return;
  QueuedLane& back = lanes_.back();
  if (back.empty() && reportDue(idle)) sendReport(grantsDue());
  // A sender that has left may still have messages on their way, even on this very lane.
  if (const Status flushed = back.flush(); !flushed.ok()) {
    settledReports_ = back->settled();
    senderListens_ = false;
    if (!fault_) fault_ = {flushed, rail_};
    transition(Trigger::kLaneLost);
  }
}

Status RecvConnection::pollBulkLanes() {
  Status status;
  for (size_t index = 0; index < lanes_.bulk.size() && status.ok(); ++index) {
    QueuedLane& lane = lanes_.bulk[index];
    polledBulkTotal_ = &bulkTotals_[index];
    if (lane) status = blaming(lane, lane->poll(*this));
  }
  polledBulkTotal_ = nullptr;
  return status;
}

// GPU buffers are always granted: an eager message reaches them only by a second transfer.
bool RecvConnection::grantsDue() {
  if (!matcher_.hasUngranted() || grantFromBytes_ == 0) return matcher_.hasUngranted();
  const Slot* newest = matcher_.newestOpen();
  return newest != nullptr && (newest->capacity >= grantFromBytes_ || newest->onGpu());
}

// Eager messages are acknowledged in batches, and if possible when no message is kept waiting by it.
bool RecvConnection::reportDue(bool idle) {
  if (senderWaits_ || grantsDue() || nextReport_ != wire::Kind::kReport) return true;
  const uint32_t messages = matcher_.landed() - reported_.landed;
  const uint32_t credit = matcher_.released() - reported_.released;
  if (inTick_) return (messages > 0 && (!confirms_ || owesEagerAck_)) || credit > 0;
  const uint32_t parts = idle ? 4 : 2;
  return messages >= wire::kMaxUnacknowledged / parts || credit >= wire::kNearLimits.creditBytes / parts;
}

void RecvConnection::sendReport(bool granting) {
  const Device& device = peerPaths_.device;
  const bool spansMembers = rail_ < device.members && !device.can(rail_).ridesHandshake;
  reported_ = {.kind = std::exchange(nextReport_, wire::Kind::kReport),
               .bulkLanes = static_cast<uint8_t>(lanes_.bulk.size()),
               .grants = 0,
               .furtherWindows = static_cast<uint8_t>(spansMembers ? device.members - 1 : 0),
               .landed = matcher_.landed(),
               .matched = matcher_.matched(),
               .released = matcher_.released()};
  std::byte* end = report_.data();
  const std::byte* lastPlace = end + wire::kMaxGrantBytesInReport - wire::grantBytesIn(reported_);
  for (; granting && matcher_.hasUngranted() && end <= lastPlace; ++reported_.grants)
    end = addGrant(end, matcher_.grantNext());
  if (!lanes_.bulk.empty()) end = put(end, bulkLanes_);
  for (size_t lane = 0; lane < lanes_.bulk.size(); ++lane) end = put(end, bulkTotals_[lane]);
  reports_ = lanes_.back().push(wire::packet(reported_, report_.data(), end - report_.data()));
  senderWaits_ = false;
  owesEagerAck_ &= reported_.landed != reported_.matched;
}

std::byte* RecvConnection::addGrant(std::byte* end, const Slot& slot) {
  const auto windowOn = [&](size_t rail) {
    return slot.memory == nullptr ? Window{} : slot.memory->on(rail)->expose(slot.data);
  };
  const wire::Grant grant{.window = windowOn(reported_.furtherWindows > 0 ? 0 : rail_),
                          .capacity = slot.capacity,
                          .tag = slot.tag,
                          .slot = slot.id,
                          .onGpu = slot.onGpu()};
  end = put(end, grant);
  for (size_t member = 1; member <= reported_.furtherWindows; ++member) end = put(end, windowOn(member));
  return end;
}

Result<std::byte*> RecvConnection::placePacket(const Label& label, uint32_t size) {
  const auto message = std::bit_cast<wire::Message>(label);
  if (polledBulkTotal_ != nullptr) return malformed("a packet on a bulk lane");
  if (message.kind == wire::Kind::kEager && message.size == size) return matcher_.placeEager(message);
  if (message.kind == wire::Kind::kFault) return placeFault(size);
  if ((message.kind == wire::Kind::kClaim || message.kind == wire::Kind::kGrantMode) && size == 0)
    return nullptr;
  return unexpectedPacket(label, size);
}

Status RecvConnection::packetLanded(const Label& label, uint32_t size) {
  noteTraffic();
  switch (wire::kindOf(label)) {
    case wire::Kind::kEager:
      owesEagerAck_ = true;
      senderWaits_ |= (std::bit_cast<wire::Message>(label).flags & wire::Message::kWantsReport) != 0;
      return matcher_.eagerLanded();
    case wire::Kind::kClaim:
      return matcher_.claim(std::bit_cast<wire::Message>(label));
    case wire::Kind::kGrantMode:
      grantFromBytes_ = std::bit_cast<wire::GrantMode>(label).fromBytes;
      return {};
    default:
      return faultLanded(label, size);
  }
}

std::byte* RecvConnection::locateChunk(uint16_t slot, uint32_t offset, uint32_t size) {
  return matcher_.locateChunk(slot, offset, size);
}

Status RecvConnection::chunkLanded(uint16_t slot, uint32_t size) {
  noteTraffic();
  if (polledBulkTotal_ != nullptr && !confirms_) {
    *polledBulkTotal_ += size;
    senderWaits_ = true;
  }
  return matcher_.chunkLanded(slot, size);
}

Status RecvConnection::claimed(uint16_t slot, uint32_t size) {
  return polledBulkTotal_ != nullptr ? malformed("a claim on a bulk lane") : matcher_.claimNext(slot, size);
}

}  // namespace braid
