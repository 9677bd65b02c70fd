#include "plugin/core/connection/connection.h"

#include <cinttypes>

#include "plugin/base/util/log.h"
#include "plugin/base/util/text.h"
#include "plugin/core/path/path_log.h"

namespace braid {
namespace {

constexpr size_t kMessageQueueDepth = 32;
constexpr size_t kBulkQueueDepth = 16;
// Long enough that the gaps within a training step do not cost page faults.
constexpr uint64_t kQuietTicksBeforeRest = 8;

}  // namespace

Connection::Connection(PeerPaths peerPaths, Side side)
    : peerPaths_(std::move(peerPaths)), watchdog_(peerPaths_.peerTimeout, peerPaths_.clock()), side_(side) {}

// Registering can take long, and NCCL does it while the connection carries traffic.
Result<Registration*> Connection::registerMemory(const Memory& memory) {
  auto prepared = registry_.prepare(memory);
  BRAID_TRY(prepared.status());
  const std::lock_guard lock(mutex_);
  return registry_.add(std::move(*prepared));
}

void Connection::withdraw(const Registration* memory) {
  const std::lock_guard lock(mutex_);
  if (!failed() && hasOpenRequestIn(memory)) {
    fail({Blame::kPeer, "aborted: memory was deregistered with a request open"});
    recordError(failure_, "the job was aborted");
  }
  registry_.remove(memory);
}

void Connection::onTick() {
  tickDue_.store(true, std::memory_order_relaxed);  // a busy connection is kept up by its own thread
  if (hadTraffic_.exchange(false, std::memory_order_relaxed)) {
    quietTicks_ = 0;
    return;
  }
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return;
  progress(true);
  if (quietTicks_++ != kQuietTicksBeforeRest) return;
  releaseMemory();
  lanes_.forEach([](QueuedLane& lane) { lane->rest(); });
}

void Connection::giveReasonForClosing(const Status& reason) {
  const std::lock_guard lock(mutex_);
  reasonForClosing_ = reason;
}

void Connection::end() {
  closed_ = true;
  publishStats(peerPaths_.clock());
  lanes_.fence();
  const std::string closed = "the connection was closed";  // `braid report` looks for these words
  fail(reasonForClosing_.ok() ? Status(Blame::kPeer, closed) : reasonForClosing_.within(closed));
}

std::optional<CloseRecord> Connection::closeRecord() {
  const std::lock_guard lock(mutex_);
  return failed() ? std::optional(CloseRecord{failure_, landed()}) : std::nullopt;
}

void Connection::install(OpenedLane opened) {
  QueuedLane& place = lanes_.placeOf(opened);
  if (place) return;
  const bool isBulk = opened.role == LaneRole::kBulk;
  const size_t senderDepth = isBulk ? kBulkQueueDepth : kMessageQueueDepth;
  place = {std::move(opened.lane),
           side_ == Side::kSender && opened.role != LaneRole::kReturn ? senderDepth : 1};
  place.rail = opened.rail;
  place.path = opened.path;
  place.linkWasUp = peerPaths_.device.rails[opened.rail]->isUp();
  if (isBulk) return;
  rail_ = opened.rail;
  lanes_.needsReturnLane = railInUse().capabilities.needsReturnLane;
}

void Connection::progress(bool inTick) {
  if (failed()) return;
  if (const Status status = advance(inTick); !status.ok()) [[unlikely]]
    handleFault(std::exchange(culprit_, nullptr), status);
  if (timersDue_ || tickDue_.load(std::memory_order_relaxed)) [[unlikely]]
    runTimers();
}

void Connection::handleFault(QueuedLane* lane, const Status& cause, bool lasting) {
  if (lane == nullptr || isFinal(cause) || !railInUse().capabilities.fences) return fail(cause);
  timersDue_ = true;
  // A queue pair fails with its link, before the background thread has seen that.
  lose(*lane, {cause, lane->rail, lane->path, lasting || !peerPaths_.device.rail(lane->rail).linkIsUp()});
}

void Connection::runTimers() {
  timersDue_ = false;
  const Time now = peerPaths_.clock();
  const bool ticked = tickDue_.exchange(false, std::memory_order_relaxed);
  Status status = ticked && !failed() ? watch(now) : Status();
  if (status.ok() && !failed()) status = recover(now);
  if (!status.ok()) fail(status);
  if (ticked) publishStats(now);
}

Status Connection::watch(Time now) {
  const auto finding = watchdog_.inspect(lanes_, peerPaths_.device, pending(), landed(), now);
  // A path that takes calls and carries nothing is an outage too, though each reconnect is over at once.
  const bool inVain = finding && watchdog_.noProgress();
  if (finding) {
    if (railInUse().capabilities.fences) {
      handleFault(finding->lane, finding->cause, finding->lasting);
    } else {
      brokenLane_ = finding->cause;
      brokenUntil_ = now + std::chrono::seconds(1);
    }
  }
  const PathSearch* searching = search();
  const auto& silent = watchdog_.suspicion();
  const auto verdict = watchdog_.judge(inVain || silent || searching != nullptr || now < brokenUntil_,
                                       searching != nullptr && searching->peerIsSlow(now), now);
  if (verdict == Watchdog::Verdict::kWait) return {};

  const Status& cause = pathFault_ ? pathFault_->cause : silent ? silent->pathFault.cause : brokenLane_;
  std::string why = cause.ok() ? "" : cause.message();
  if (const std::string tried = searching != nullptr ? searching->failures(peerPaths_.device) : "";
      !tried.empty())
    why += (why.empty() ? "tried " : "; tried ") + tried;
  const int64_t seconds = std::chrono::ceil<std::chrono::seconds>(watchdog_.timeout()).count();
  if (verdict == Watchdog::Verdict::kGiveUp) {
    return {Blame::kPeer,
            format("the peer was unreachable on every rail for %" PRId64 " s (NCCL_BRAID_PEER_TIMEOUT): %s",
                   seconds, why.c_str())};
  }
  if (closed_) return {};
  warnOfChange(peerPaths_.peer + " is unreachable on every rail; trying " +
                   (seconds == 0 ? "for ever" : format("for up to %" PRId64 " s", seconds)),
               why);
  return {};
}

void Connection::fail(const Status& cause) {
  if (failed()) return;
  failure_ = cause;
  if (QueuedLane& lane = side_ == Side::kSender ? lanes_.messages : lanes_.back()) {
    const std::string& text = cause.message();
    lane.push(wire::packet(wire::Fault{.blame = cause.blame()},
                           reinterpret_cast<const std::byte*>(text.data()),
                           std::min<size_t>(text.size(), wire::kMaxFaultBytes)));
    (void)lane.flush();  // if this fails, the peer learns when it calls
  }
  lanes_.fence();
  stopDialing();
}

Status Connection::reportFailure(const Status& cause) {
  if (!std::exchange(failureReported_, true)) {
    const std::string text =
        format("%s %s over %s on %s failed: %s", side_ == Side::kSender ? "sending to" : "receiving from",
               peerPaths_.peer.c_str(), railInUse().transportName.c_str(), railInUse().name.c_str(),
               cause.message().c_str());
    log::warn(text);
    recordError(cause, text);
  }
  return cause;
}

Result<std::byte*> Connection::placeFault(uint32_t size) {
  if (size > wire::kMaxFaultBytes) return malformed(format("a fault text of %u bytes", size));
  faultText_.resize(wire::kMaxFaultBytes);
  return reinterpret_cast<std::byte*>(faultText_.data());
}

Status Connection::faultLanded(const Label& label, uint32_t size) const {
  return {wire::checkedBlame(std::bit_cast<wire::Fault>(label).blame),
          "the peer reports: " + printable({faultText_.data(), size}), kFinal};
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
