#include "plugin/core/recv_connection.h"

#include <cinttypes>
#include <cstring>

#include "plugin/base/log.h"
#include "plugin/base/text.h"

namespace braid {

RecvConnection::RecvConnection(Rail& rail, std::string peer)
    : Connection(rail, Side::kReceiver, std::move(peer)) {}

// A failed connection still takes receives: what was spilled before the peer left is theirs.
Result<Request*> RecvConnection::receive(std::span<const RecvBuffer> buffers) {
  const std::lock_guard lock(mutex_);
  auto request = matcher_.post(buffers);
  if (!request.ok()) [[unlikely]] {
    fail(request.status());
    return reportFailure(request.status());
  }
  noteTraffic();
  return *request;
}

Result<bool> RecvConnection::test(Request& request, int* sizes) {
  auto& receive = static_cast<RecvRequest&>(request);
  const std::lock_guard lock(mutex_);
  if (!done(receive)) {
    progress();
    if (!done(receive)) return failed() ? Result<bool>(reportFailure()) : false;
  }
  for (uint32_t i = 0; sizes != nullptr && i < receive.count; ++i)
    sizes[i] = static_cast<int>(receive.slots[i].size);
  ++receives_;
  groupedReceives_ += receive.count > 1 ? 1 : 0;
  matcher_.retire(receive);
  return true;
}

// The last acknowledgement finishes sends whose own completion the closing would cut off.
void RecvConnection::close() {
  {
    const std::lock_guard lock(mutex_);
    if (!failed() && senderListens_ && backLane() && backLane().empty() &&
        matcher_.landed() != reported_.landed) {
      sendReport(false);
      (void)backLane().flush();
    }
    if (groupedReceives_ > 0) {
      log::detail(format("from %s, %" PRIu64 " of %" PRIu64 " receives had several buffers", peer().c_str(),
                         groupedReceives_, receives_));
    }
  }
  Connection::close();
}

// NCCL may make no further call after "done", so the sender's acknowledgement must have left by then.
bool RecvConnection::done(const RecvRequest& request) {
  return request.missing == 0 && (request.reportsOwed == 0 || failed() || !senderListens_ ||
                                  backLane()->settled() >= request.reportsOwed);
}

Status RecvConnection::advance(bool tending) {
  tending_ = tending;
  const uint32_t matchedBefore = matcher_.matched();
  const Status polled = messageLane_->poll(*this);
  pollBulkLanes();
  senderWaits_ |= matcher_.finishInPlace(reports_ + 1);
  BRAID_TRY(polled);
  if (matcher_.awaitsChunks()) BRAID_TRY(lostBulkLane_);

  if (!senderListens_) return {};
  if (backLane().empty() && reportDue(matcher_.matched() == matchedBefore)) sendReport(grantsDue());
  // A sender that has left may still have messages on their way.
  senderListens_ = backLane().flush().ok();
  return {};
}

// The end of a bulk lane matters only if chunks are missing: it is also how a finished sender closes.
void RecvConnection::pollBulkLanes() {
  for (size_t index = 0; index < bulkLanes_.size(); ++index) {
    if (!bulkLanes_[index]) continue;
    polledBulkTotal_ = &bulkTotals_[index];
    if (const Status status = bulkLanes_[index]->poll(*this); !status.ok()) {
      lostBulkLane_ = status;
      bulkLanes_[index].fence();
    }
  }
  polledBulkTotal_ = nullptr;
}

// GPU buffers are always granted: an eager message reaches them only by a second transfer.
bool RecvConnection::grantsDue() {
  return matcher_.hasUngranted() && (grantsWanted_ || matcher_.newestIsOnGpu());
}

// Eager messages are acknowledged in batches, and if possible when no message is kept waiting by it.
bool RecvConnection::reportDue(bool idle) {
  if (senderWaits_ || grantsDue()) return true;
  const uint32_t messages = matcher_.landed() - reported_.landed;
  const uint32_t credit = matcher_.released() - reported_.released;
  if (tending_) return messages > 0 || credit > 0;
  const uint32_t parts = idle ? 4 : 2;
  return messages >= wire::kMostUnacknowledged / parts || credit >= wire::kNearLimits.creditBytes / parts;
}

void RecvConnection::sendReport(bool granting) {
  reported_ = {.bulkLanes = static_cast<uint8_t>(bulkLanes_.size()),
               .grants = 0,
               .landed = matcher_.landed(),
               .matched = matcher_.matched(),
               .released = matcher_.released()};
  std::byte* end = report_.data();
  for (; granting && matcher_.hasUngranted() && reported_.grants < wire::kMostGrantsInReport;
       ++reported_.grants) {
    const wire::Grant grant = matcher_.grantNext();
    end = static_cast<std::byte*>(mempcpy(end, &grant, sizeof grant));
  }
  end = static_cast<std::byte*>(mempcpy(end, bulkTotals_.data(), bulkLanes_.size() * sizeof(uint32_t)));
  reports_ = backLane().push(wire::packet(reported_, report_.data(), end - report_.data()));
  senderWaits_ = false;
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
      return matcher_.eagerLanded();
    case wire::Kind::kClaim:
      return matcher_.claim(std::bit_cast<wire::Message>(label));
    case wire::Kind::kGrantMode:
      grantsWanted_ = std::bit_cast<wire::GrantMode>(label).wanted != 0;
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
  if (polledBulkTotal_ != nullptr) {
    *polledBulkTotal_ += size;
    senderWaits_ = true;
  }
  return matcher_.chunkLanded(slot, size);
}

}  // namespace braid
