#include "plugin/core/send_connection.h"

#include <cinttypes>
#include <cstring>

#include "plugin/base/log.h"
#include "plugin/base/text.h"

namespace braid {
namespace {

// Below this, a system call is held back for one test, so that more sends can join it.
constexpr size_t kBatchBytes = 128 << 10;
constexpr size_t kBatchBytesPerMessage = 2 << 10;
// Grants cost the receiver a packet for each receive, so a run of eager messages turns them off.
constexpr uint32_t kEagerRunThatEndsGrants = 16;

template <class T>
T readAt(const std::byte* payload, size_t index) {
  T value;
  std::memcpy(&value, payload + index * sizeof value, sizeof value);
  return value;
}

}  // namespace

SendConnection::SendConnection(Rail& rail, std::string peer, wire::EagerLimits limits,
                               std::unique_ptr<BulkLaneSource> bulkSource)
    : Connection(rail, Side::kSender, std::move(peer)),
      bulkLanesToCome_(bulkSource != nullptr),
      mostEagerBytes_(std::min(limits.messageBytes, rail.info().capabilities.mostEagerBytes)),
      bulkSource_(std::move(bulkSource)),
      log_(limits.creditBytes) {}

Result<Request*> SendConnection::send(const std::byte* data, size_t size, int tag, const Region* region) {
  const std::lock_guard lock(mutex_);
  if (size > wire::kMostMessageBytes) [[unlikely]] {
    fail({Blame::kUsage,
          format("a message of %zu bytes is over the limit of %zu", size, wire::kMostMessageBytes)});
  }
  if (failed()) return reportFailure();
  SendRequest* request = requests_.take();
  if (request == nullptr) return nullptr;
  *request = {{this}, data, region, static_cast<uint32_t>(size), tag, SendRequest::State::kOpen};
  waiting_.push(request);
  batchBytes_ += std::max(size, kBatchBytesPerMessage);
  justPosted_ = true;
  starved_ = false;
  noteTraffic();
  return request;
}

Result<bool> SendConnection::test(Request& request, int* sizes) {
  auto& send = static_cast<SendRequest&>(request);
  const std::lock_guard lock(mutex_);
  if (!done(send)) {
    const bool batching = std::exchange(justPosted_, false) && batchBytes_ < kBatchBytes;
    if (!batching) progress();
    if (!done(send)) return failed() ? Result<bool>(reportFailure()) : false;
  }
  if (sizes != nullptr) *sizes = static_cast<int>(send.size);
  if (send.copy == nullptr) --openInPlace_;
  ++messagesSent_;
  bytesSent_ += send.size;
  send.state = SendRequest::State::kFree;
  requests_.giveBack(&send);
  return true;
}

// An acknowledgement can overtake the lane's own word that it has finished with the buffer.
bool SendConnection::done(const SendRequest& request) const {
  return request.state == SendRequest::State::kDelivered && (request.unsettledChunks == 0 || failed());
}

void SendConnection::close() {
  Connection::close();
  const std::lock_guard lock(mutex_);
  bulkSource_.reset();
  log::detail(format("sent %" PRIu64 " messages, %" PRIu64 " bytes over %s to %s%s", messagesSent_,
                     bytesSent_, rail().info().transportName.c_str(), peer().c_str(),
                     striper_.empty() ? "" : format(", with %zu bulk lanes", striper_.laneCount()).c_str()));
}

bool SendConnection::hasOpenRequestIn(const Region* region) {
  return std::ranges::any_of(requests_.all(), [&](const SendRequest& request) {
    return request.state != SendRequest::State::kFree && !done(request) && request.region == region;
  });
}

Status SendConnection::advance(bool tending) {
  Status status = exchange(tending);
  finishEager();
  messageLane_.noteSettled();
  for (QueuedLane& lane : bulkLanes_) lane.noteSettled();
  return status;
}

// Reports are read before sending only if something waits for them, and afterwards only if they are due.
Status SendConnection::exchange(bool tending) {
  batchBytes_ = 0;
  // Grants for GPU memory come unasked, and on a rail that has it, looking costs no system call.
  if (rail().info().capabilities.gpuMemory || rail().info().capabilities.dmaBuf) BRAID_TRY(pollLanes());
  if (carriesBulk_ && bulkLanesToCome_) [[unlikely]]
    adoptBulkLanes();
  BRAID_TRY(dispatch());
  const bool blocked = !waiting_.empty() || tending;
  if (blocked) {
    BRAID_TRY(pollLanes());
    BRAID_TRY(dispatch());
  }
  steerGrants();
  Status flushed = flush();
  finishEager();
  // After a failed write, the peer's own account of the failure is the better one.
  if (!flushed.ok() || (!blocked && (openInPlace_ > 0 || log_.runningLow() || !unsettled_.empty()))) {
    BRAID_TRY(pollLanes());
  }
  return flushed;
}

// Sends what can go. A message may overtake those with other tags, but none with its own.
Status SendConnection::dispatch() {
  if (cut_.request != nullptr) queueChunks();
  if (starved_) return {};
  std::array<int, kMostRequests> heldTags;
  size_t held = 0;
  for (uint32_t index = 0; index < waiting_.size();) {
    if (cut_.request != nullptr || messageLane_.full() || log_.full()) return {};
    SendRequest& request = *waiting_[index];
    if (std::find(heldTags.data(), heldTags.data() + held, request.tag) != heldTags.data() + held) {
      ++index;
    } else if (mayGoEagerly(request)) {
      waiting_.erase(index);
      sendEager(request);
    } else if (const wire::Grant* grant = log_.grantFor(request.tag)) {
      waiting_.erase(index);
      BRAID_TRY(sendInPlace(request, *grant));
    } else {
      heldTags[held++] = request.tag;
      ++index;
    }
  }
  starved_ = held > 0;
  return {};
}

bool SendConnection::mayGoEagerly(const SendRequest& request) {
  // With a grant for GPU memory in hand, one write beats a copy and a second transfer.
  if (const wire::Grant* grant = log_.grantFor(request.tag); grant != nullptr && grant->onGpu != 0)
    return false;
  const bool onHost = request.size == 0 || request.region == nullptr || !request.region->onGpu();
  return onHost && request.size <= mostEagerBytes_ && log_.hasCreditFor(request.size);
}

void SendConnection::sendEager(SendRequest& request) {
  request.sequence = log_.nextSequence();
  request.copy = log_.addEager(request.tag, request.size);
  const wire::Message message{
      .kind = wire::Kind::kEager, .sequence = request.sequence, .tag = request.tag, .size = request.size};
  request.settledAt = messageLane_.push(wire::packet(message, request.data, request.size));
  unsettled_.push(&request);
  ++eagerInARow_;
}

Status SendConnection::sendInPlace(SendRequest& request, wire::Grant grant) {
  if (request.size > grant.capacity) return oversized(request.size, grant.capacity, request.tag);
  messageLane_.push(wire::packet(wire::Message{.kind = wire::Kind::kClaim,
                                               .slot = grant.slot,
                                               .sequence = log_.nextSequence(),
                                               .tag = request.tag,
                                               .size = request.size}));
  log_.addInPlace(request.tag, &request);
  ++openInPlace_;
  eagerInARow_ = 0;
  cut_ = {&request, {.window = grant.window, .slot = grant.slot}};
  queueChunks();
  return {};
}

void SendConnection::queueChunks() {
  SendRequest& request = *cut_.request;
  const Capabilities& can = rail().info().capabilities;
  const uint32_t least = can.leastChunkBytes;
  const bool bulky = request.size / 2 >= least;
  carriesBulk_ |= bulky;
  const bool spread = bulky && !striper_.empty();
  const uint32_t chunkBytes =
      spread && can.splitsMessages ? chunkBytesFor(request.size, striper_.laneCount(), least) : request.size;
  const Time now = spread ? Clock::now() : Time();

  while (cut_.target.offset < request.size) {
    const uint32_t size = std::min(chunkBytes, request.size - cut_.target.offset);
    const size_t index = spread ? striper_.choose(size, now) : 0;
    QueuedLane& lane = spread ? bulkLanes_[index] : messageLane_;
    if (lane.full()) return;
    lane.pushCounted({.kind = Frame::Kind::kChunk,
                      .size = size,
                      .data = request.data + cut_.target.offset,
                      .region = request.region,
                      .target = cut_.target},
                     request.unsettledChunks);
    if (spread) striper_.posted(index, size, now);
    cut_.target.offset += size;
  }
  cut_.request = nullptr;
}

void SendConnection::steerGrants() {
  if (starved_) eagerInARow_ = 0;
  const bool wanted = starved_ || (grantsWanted_ && eagerInARow_ < kEagerRunThatEndsGrants);
  if (wanted == grantsWanted_ || messageLane_.full()) return;
  grantsWanted_ = wanted;
  messageLane_.push(wire::packet(wire::GrantMode{.wanted = wanted}));
}

void SendConnection::adoptBulkLanes() {
  std::vector<OpenedLane> ready;
  bulkLanesToCome_ = bulkSource_->poll(ready);
  for (OpenedLane& opened : ready) {
    striper_.addLane(opened.bulkIndex);
    attachLocked(std::move(opened));
  }
}

Status SendConnection::flush() {
  for (QueuedLane& lane : bulkLanes_) BRAID_TRY(lane.flush());
  return messageLane_.flush();
}

// The copy is made after the send, while the message is already on its way.
void SendConnection::finishEager() {
  if (unsettled_.empty()) return;
  const uint64_t settled = messageLane_->settled();
  for (; !unsettled_.empty(); unsettled_.pop()) {
    SendRequest& request = *unsettled_.front();
    if (!log_.acknowledged(request.sequence)) {
      if (request.settledAt > settled) return;
      if (request.size > 0) std::memcpy(request.copy, request.data, request.size);
    }
    request.state = SendRequest::State::kDelivered;
  }
}

Status SendConnection::pollLanes() {
  if (returnLane_) BRAID_TRY(returnLane_->poll(*this));
  BRAID_TRY(messageLane_->poll(*this));
  for (QueuedLane& lane : bulkLanes_) {
    if (Status status = lane ? lane->poll(*this) : Status(); !status.ok()) {
      BRAID_TRY(backLane()->poll(*this));  // a receiver's last words come just before it closes its lanes
      return status;
    }
  }
  return {};
}

Result<std::byte*> SendConnection::placePacket(const Label& label, uint32_t size) {
  if (wire::kindOf(label) == wire::Kind::kFault) return placeFault(size);
  const auto report = std::bit_cast<wire::Report>(label);
  if (report.kind != wire::Kind::kReport || size > report_.size() ||
      size != report.grants * sizeof(wire::Grant) + report.bulkLanes * sizeof(uint32_t)) {
    return unexpectedPacket(label, size);
  }
  return report_.data();
}

Status SendConnection::packetLanded(const Label& label, uint32_t size) {
  if (wire::kindOf(label) == wire::Kind::kFault) return faultLanded(label, size);
  const auto report = std::bit_cast<wire::Report>(label);
  BRAID_TRY(log_.checkReport(report));
  for (size_t i = 0; i < report.grants; ++i) {
    BRAID_TRY(log_.addGrant(readAt<wire::Grant>(report_.data(), i), report.matched));
  }
  if (cut_.request != nullptr && report.landed == log_.nextSequence()) {
    return malformed("a report of a message that is still being sent");
  }
  log_.acknowledge(report, [](SendRequest& request) { request.state = SendRequest::State::kDelivered; });

  const std::byte* totals = report_.data() + report.grants * sizeof(wire::Grant);
  const Time now = report.bulkLanes > 0 ? Clock::now() : Time();
  for (size_t lane = 0; lane < report.bulkLanes; ++lane) {
    if (!striper_.landed(lane, readAt<uint32_t>(totals, lane), now))
      return malformed("a report of chunks never sent");
  }
  starved_ = false;
  noteTraffic();
  return {};
}

}  // namespace braid
