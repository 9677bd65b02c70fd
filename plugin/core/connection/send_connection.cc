#include "plugin/core/connection/send_connection.h"

#include <cinttypes>

#include "plugin/base/util/bytes.h"
#include "plugin/base/util/log.h"
#include "plugin/base/util/text.h"

namespace braid {
namespace {

// Grants cost the receiver a packet for each receive, so a run of eager messages turns them off.
constexpr uint32_t kEagerRunThatEndsGrants = 16;

// Members of a bond may differ in speed, and NCCL's few open messages must still divide between them.
constexpr size_t kChunksForEachLaneOfABond = 4;

// placePacket has checked the size of the report.
template <class T>
T nextIn(std::span<const std::byte>& report) {
  T value{};
  takeFrom(report, value);
  return value;
}

// A replay may use any of the rails.
uint32_t maxEagerBytesOn(const Device& device, uint32_t limit) {
  for (size_t rail = 0; rail < device.rails.size(); ++rail)
    limit = std::min(limit, device.can(rail).maxEagerBytes);
  return limit;
}

}  // namespace

SendConnection::SendConnection(PeerPaths peerPaths, wire::EagerLimits limits, uint32_t bulkLanes)
    : Connection(std::move(peerPaths), Side::kSender),
      maxEagerBytes_(maxEagerBytesOn(peerPaths_.device, limits.messageBytes)),
      eagerFlags_(limits.creditBytes > wire::kFarLimits.creditBytes ? wire::Message::kOnLongPath : 0),
      isNear_(limits.creditBytes <= wire::kNearLimits.creditBytes),
      pathSelector_(
          peerPaths_, *this, [this](size_t rail) { return cover(rail); }, bulkLanes),
      log_(limits) {
  (void)registry_.moveTo(peerPaths_.paths[0].ownRail);  // there is no memory yet
}

void SendConnection::start(Result<OpenedLane> lane) {
  const std::lock_guard lock(mutex_);
  if (lane.ok()) {
    install(std::move(*lane));
  } else {
    lose(lanes_.messages, {lane.status()});
  }
  transition(lane.ok() ? Trigger::kOpened : Trigger::kLaneLost);
}

Result<Request*> SendConnection::send(const std::byte* data, size_t size, int tag,
                                      const Registration* memory) {
  const std::lock_guard lock(mutex_);
  if (size > wire::kMaxMessageBytes) [[unlikely]] {
    fail({Blame::kUsage,
          format("a message of %zu bytes is over the limit of %zu", size, wire::kMaxMessageBytes)});
  }
  if (!carriesData()) [[unlikely]] {
    if (isOver()) return reportFailure();
    if (!pending()) wake();
  }
  SendRequest* request = requests_.take();
  if (request == nullptr) return nullptr;
  ++openRequests_;
  *request = {{this}, data, memory, static_cast<uint32_t>(size), tag, SendRequest::State::kOpen};
  meter_.posted(request, tag);
  waiting_.push(request);
  starved_ = false;
  noteTraffic();
  batcher_.posted(size);
  // Only eager messages gain by waiting for a batch.
  if (confirms_ && (size > maxEagerBytes_ || receiverUsesGpu_ || (memory != nullptr && memory->onGpu())))
    progress();
  return request;
}

Result<bool> SendConnection::test(Request& request, int* sizes) {
  auto& send = static_cast<SendRequest&>(request);
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) [[unlikely]]
    return false;
  if (!done(send)) {
    if (!batcher_.holds()) progress();
    if (!done(send)) return isOver() ? Result<bool>(reportFailure()) : false;
  }
  if (sizes != nullptr) *sizes = static_cast<int>(send.size);
  if (send.inPlace()) --openInPlace_;
  --openRequests_;
  meter_.finished(&send);
  meter_.carried(send.size);
  send.state = SendRequest::State::kFree;
  requests_.giveBack(&send);
  return true;
}

// An acknowledgement can overtake the lane's own word that it has finished with the buffer.
bool SendConnection::done(const SendRequest& request) {
  return request.state == SendRequest::State::kDelivered && request.unsettledChunks == 0;
}

void SendConnection::close() {
  const std::lock_guard lock(mutex_);
  const recorder::Totals& totals = meter_.stats.totals;
  const std::string compressed =
      wireCounters_.codedPayloadBytes == 0
          ? ""
          : format(", compressed to %" PRIu64 " bytes on the wire in %.1f ms", wireCounters_.bytes.load(),
                   static_cast<double>(wireCounters_.codingNanoseconds) / 1e6);
  log::detail(
      format("sent %" PRIu64 " messages, %" PRIu64 " bytes over %s to %s%s%s%s", totals.messages,
             totals.bytes, railInUse().transportName.c_str(), peerPaths_.peerName.c_str(),
             striper_.empty() ? "" : format(", with %zu bulk lanes", striper_.laneCount()).c_str(),
             totals.reconnects == 0 ? "" : format(", resumed %" PRIu64 " times", totals.reconnects).c_str(),
             compressed.c_str()));
  released_ = true;
  carriesBulk_ = false;
  publishStats(timing::now());
  if (openRequests_ == 0 && log_.holdsData()) progress(true);
  if (openRequests_ > 0 || !log_.holdsData()) end();
}

bool SendConnection::hasOpenRequestIn(const Registration* memory) {
  return std::ranges::any_of(requests_.all(), [&](const SendRequest& request) {
    return request.state != SendRequest::State::kFree && !done(request) && request.memory == memory;
  });
}

Status SendConnection::advance(bool inTick) {
  if (!carriesData()) [[unlikely]] {
    Status polled = pollLanes();
    if (!polled.ok() || !carriesData()) {
      finishEager();
      return polled;
    }
  }
  Status status = exchange(inTick);
  finishEager();  // again, for what the last poll brought
  for (size_t index = 0; index <= lanes_.bulk.size(); ++index) {
    QueuedLane& lane = stripeLane(index);
    const uint32_t before = lane.settledStripeBytes();
    lane.noteSettled();
    if (confirms_ && lane.settledStripeBytes() != before)
      striper_.landed(index, lane.settledStripeBytes(), timing::now());
  }
  if (confirms_ && openInPlace_ > 0) finishConfirmed();
  return status;
}

// Reports are read before sending only if something waits for them, and afterwards only if they are due.
Status SendConnection::exchange(bool inTick) {
  batcher_.flushed();
  // Grants for GPU memory come unasked, and on a rail that has it, looking costs no system call.
  if (const Capabilities& can = railInUse().capabilities; confirms_ || can.gpuMemory || can.dmaBuf)
    BRAID_TRY(pollLanes(inTick || !confirms_));
  BRAID_TRY(dispatch());
  const bool blocked = !confirms_ && (!waiting_.empty() || inTick || log_.replaying());
  if (blocked) {
    BRAID_TRY(pollLanes());
    BRAID_TRY(dispatch());
  }
  steerGrants();
  Status flushed = flush();
  finishEager();
  const bool awaitsReport = !confirms_ && (openInPlace_ > 0 || log_.runningLow() || !unsettled_.empty());
  // After a failed write, the peer's own account of the failure is the better one.
  if (!flushed.ok() || (awaitsReport && !blocked)) BRAID_TRY(pollLanes());
  return flushed;
}

// Sends what can go. A message may overtake those with other tags, but none with its own.
Status SendConnection::dispatch() {
  if (cut_.request != nullptr) queueChunks();
  if (log_.replaying()) [[unlikely]]
    BRAID_TRY(replay());
  if (starved_ || log_.replaying()) return {};
  std::array<int, kMaxRequests> heldTags;
  size_t held = 0;
  for (uint32_t index = 0; index < waiting_.size();) {
    if (cut_.request != nullptr || lanes_.messages.full() || log_.full()) return {};
    SendRequest& request = *waiting_[index];
    const wire::Grant* found = log_.grantFor(request.tag);
    if (std::find(heldTags.data(), heldTags.data() + held, request.tag) != heldTags.data() + held) {
      ++index;
    } else if (mayGoEagerly(request)) {
      waiting_.erase(index);
      sendEager(request);
    } else if (found != nullptr) {
      const wire::Grant grant = *found;
      waiting_.erase(index);
      request.sequence = log_.nextSequence();
      log_.addInPlace(request.tag, &request);
      ++openInPlace_;
      meter_.transferBegan(request.size);
      BRAID_TRY(sendInPlace(request, grant, /*claims=*/true));
    } else {
      heldTags[held++] = request.tag;
      ++index;
    }
  }
  starved_ = held > 0;
  return {};
}

bool SendConnection::mayGoEagerly(const SendRequest& request) {
  // An eager message reaches GPU memory only by a second transfer, for which NCCL's thread must wait.
  if (receiverUsesGpu_) return false;
  const bool onHost = request.size == 0 || request.memory == nullptr || !request.memory->onGpu();
  return onHost && request.size <= maxEagerBytes_ && log_.makeRoomFor(request.size);
}

void SendConnection::sendEager(SendRequest& request) {
  request.sequence = log_.nextSequence();
  request.copy = log_.addEager(request.tag, request.size);
  Frame frame = wire::eager(request.sequence, request.tag, request.data, request.size,
                            eagerFlags_ | (log_.asksForReport() ? wire::Message::kWantsReport : 0));
  // A lone message is copied once it is on its way. A batch may travel from its copies.
  if (request.size >= railInUse().capabilities.minKeptBytes && !(waiting_.empty() && unsettled_.empty())) {
    request.keepCopy();
    frame.data = request.copy;
    frame.kept = true;
  }
  request.settledAt = lanes_.messages.push(frame);
  if (!confirms_) meter_.sentEagerly(request.size);
  // On RDMA a grant costs little beside a lone message, and saves the next large one a round trip.
  if (!confirms_ || !waiting_.empty()) ++eagerInARow_;
  unsettled_.push(&request);
}

Status SendConnection::sendInPlace(SendRequest& request, const wire::Grant& grant, bool claims) {
  if (request.size > grant.capacity) return errors::oversized(request.size, grant.capacity, request.tag);
  const wire::Message claim{.kind = wire::Kind::kClaim,
                            .slot = grant.slot,
                            .sequence = request.sequence,
                            .tag = request.tag,
                            .size = request.size};
  const bool claimsItself =
      claims && confirms_ && request.size > 0 && request.size <= kMaxClaimingBytes && !spreads(request);
  if (claims && !claimsItself) lanes_.messages.push(wire::packet(claim));
  request.settledAt = lanes_.messages.pushed();
  eagerInARow_ = 0;
  cut_ = {&request, {.window = grant.window, .slot = grant.slot, .onGpu = grant.onGpu != 0}, claimsItself};
  queueChunks();
  return {};
}

bool SendConnection::spreads(const SendRequest& request) const {
  return request.size / 2 >= railInUse().capabilities.minChunkBytes && !striper_.empty();
}

void SendConnection::queueChunks() {
  SendRequest& request = *cut_.request;
  const Capabilities& can = railInUse().capabilities;
  const uint32_t minimum = can.minChunkBytes;
  if (request.size / 2 >= minimum && !std::exchange(carriesBulk_, true)) wake();
  const bool spread = spreads(request);
  const bool bonded = spansPairs_;
  const size_t pieces = striper_.laneCount() * (bonded ? kChunksForEachLaneOfABond : 1);
  const uint32_t chunkBytes =
      spread && (can.splitsMessages || bonded) ? chunkBytesFor(request.size, pieces, minimum) : request.size;
  const Time now = spread ? timing::now() : Time();

  while (cut_.target.offset < request.size) {
    const uint32_t size = std::min(chunkBytes, request.size - cut_.target.offset);
    const size_t index = spread ? striper_.choose(size, now) : 0;
    QueuedLane& lane = stripeLane(index);
    if (lane.full()) return;
    Target target = cut_.target;
    if (const size_t member = peerPaths_.paths[lane.path].window; member > 0) {
      // A window that never came is an empty one, which the peer's NIC refuses.
      const size_t place = (member - 1) * kMaxSlots + target.slot;
      target.window = place < furtherWindows_.size() ? furtherWindows_[place] : Window();
    }
    lane.pushCounted({.kind = Frame::Kind::kChunk,
                      .claims = cut_.claims,
                      .size = size,
                      .data = request.data + target.offset,
                      .region = request.memory == nullptr ? nullptr : request.memory->on(lane.rail),
                      .target = target},
                     request.unsettledChunks, spread);
    if (spread) striper_.posted(index, size, now);
    cut_.target.offset += size;
  }
  cut_.request = nullptr;
}

void SendConnection::steerGrants() {
  if (starved_) eagerInARow_ = 0;
  const bool wanted = starved_ || (grantsWanted_ && eagerInARow_ < kEagerRunThatEndsGrants);
  if (wanted == grantsWanted_ || lanes_.messages.full()) return;
  grantsWanted_ = wanted;
  // Far away, asking for a grant would cost a large message a long round trip.
  const bool isNear = confirms_ ? eagerFlags_ == 0 : isNear_;
  const uint32_t fromBytes = wanted ? 0 : isNear ? UINT32_MAX : maxEagerBytes_ + 1;
  lanes_.messages.push(wire::packet(wire::GrantMode{.fromBytes = fromBytes}));
}

Status SendConnection::flush() {
  for (QueuedLane& lane : lanes_.bulk) BRAID_TRY(blaming(lane, lane.flush()));
  return blaming(lanes_.messages, lanes_.messages.flush());
}

void SendConnection::finishEager() {
  if (unsettled_.empty()) return;
  const uint64_t settled = lanes_.messages ? lanes_.messages->settled() : 0;
  for (; !unsettled_.empty(); unsettled_.pop()) {
    SendRequest& request = *unsettled_.front();
    if (!log_.acknowledged(request.sequence)) {
      if (request.settledAt > settled) return;
      request.keepCopy();
    }
    request.state = SendRequest::State::kDelivered;
  }
}

void SendConnection::finishConfirmed() {
  const uint64_t settled = lanes_.messages->settled();
  bool finished = false;
  log_.confirm([&](SendRequest& request) {
    if (&request == cut_.request || request.unsettledChunks > 0 || request.settledAt > settled) return false;
    deliver(request);
    return finished = true;
  });
  if (finished) noteTraffic();
}

void SendConnection::deliver(SendRequest& request) {
  request.state = SendRequest::State::kDelivered;
  meter_.transferEnded(request.size);
}

// Unless `all` are asked for, idle bulk lanes are left out.
Status SendConnection::pollLanes(bool all) {
  if (lanes_.returns) BRAID_TRY(blaming(lanes_.returns, lanes_.returns->poll(*this)));
  if (lanes_.messages) BRAID_TRY(blaming(lanes_.messages, lanes_.messages->poll(*this)));
  for (QueuedLane& lane : lanes_.bulk) {
    if (Status status = lane && (all || lane.awaitsSettling()) ? lane->poll(*this) : Status(); !status.ok()) {
      // A receiver's last packet comes just before it closes its lanes.
      BRAID_TRY(blaming(lanes_.back(), lanes_.back()->poll(*this)));
      return blaming(lane, status);
    }
  }
  return {};
}

Result<std::byte*> SendConnection::placePacket(const Label& label, uint32_t size) {
  if (wire::kindOf(label) == wire::Kind::kFault) return placeFault(size);
  if (wire::kindOf(label) == wire::Kind::kLaneLost && size == 0) return report_.data();
  const auto report = std::bit_cast<wire::Report>(label);
  const bool expected = state() == State::kResuming
                            ? report.kind == wire::Kind::kResume || report.kind == wire::Kind::kResumeTorn
                            : report.kind == wire::Kind::kReport;
  if (!expected || size > report_.size() || report.furtherWindows >= kMaxMembers ||
      report.bulkLanes > kMaxBulkLanes ||
      size != report.grants * wire::grantBytesIn(report) + wire::bulkBytesFor(report.bulkLanes)) {
    return unexpectedPacket(label, size);
  }
  return report_.data();
}

Status SendConnection::packetLanded(const Label& label, uint32_t size) {
  if (wire::kindOf(label) == wire::Kind::kFault) return faultLanded(label, size);
  if (wire::kindOf(label) == wire::Kind::kLaneLost) {
    lostPeerRail_ = std::bit_cast<wire::LaneLost>(label).rail;
    return {};
  }
  const auto report = std::bit_cast<wire::Report>(label);
  BRAID_TRY(log_.checkReport(report));
  if (state() == State::kResuming && log_.confirmedBeyond(report.landed)) return errors::lostByNic();
  if (state() == State::kResuming) resume(report);
  BRAID_TRY(addGrants(report));
  if (cut_.request != nullptr && static_cast<int32_t>(report.landed - cut_.request->sequence) > 0)
    return malformed("a report of a message that is still being sent");
  log_.release(report.released);
  acknowledge(report.landed);
  if (report.kind != wire::Kind::kReport && log_.empty()) detector_.lanesWork();

  if (report.bulkLanes > 0 && carriesData()) BRAID_TRY(noteBulkLanes(report));
  starved_ = false;
  if (carriesData()) receiverWaits_ = false;
  noteTraffic();
  return {};
}

Status SendConnection::addGrants(const wire::Report& report) {
  if (const size_t room = size_t{report.furtherWindows} * kMaxSlots; furtherWindows_.size() < room)
    furtherWindows_.resize(room);
  std::span<const std::byte> next = report_;
  for (size_t i = 0; i < report.grants; ++i) {
    const auto grant = nextIn<wire::Grant>(next);
    if (grant.slot >= kMaxSlots) return malformed(format("a grant of buffer %u", grant.slot));
    for (size_t further = 0; further < report.furtherWindows; ++further)
      furtherWindows_[further * kMaxSlots + grant.slot] = nextIn<Window>(next);
    receiverUsesGpu_ |= grant.onGpu != 0;
    BRAID_TRY(log_.addGrant(grant, report.matched));
  }
  return {};
}

Status SendConnection::noteBulkLanes(const wire::Report& report) {
  auto next = std::span<const std::byte>(report_).subspan(report.grants * wire::grantBytesIn(report));
  const auto attached = nextIn<wire::BulkLaneSet>(next);
  const Time now = timing::now();
  for (size_t lane = 0; lane < report.bulkLanes; ++lane) {
    if ((attached >> lane & 1) != 0 && lane < lanes_.bulk.size() && lanes_.bulk[lane]) {
      striper_.addLane(lane + 1);
      if (confirms_) striper_.addLane(0);
    }
    if (!confirms_ && !striper_.landed(lane + 1, nextIn<uint32_t>(next), now))
      return malformed("a report of chunks never sent");
  }
  return {};
}

void SendConnection::acknowledge(uint32_t landed) {
  log_.acknowledge(landed, [this](SendRequest& request) { deliver(request); });
}

}  // namespace braid
