#include "net_ib/fabric/fabric_lane.h"

#include <thread>

#include "plugin/transport/linger.h"

namespace braid::ofi {
namespace {

using namespace std::chrono_literals;

constexpr Duration kTimeToReleaseMemory = 2s;
// A longer gap between two answers means that one of the processes was stopped.
constexpr Duration kMaxTimeBetweenAnswers = 1s;

// Up to a scheduler tick behind the clock, and several times cheaper.
Time coarseNow() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return Time(std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec));
}

}  // namespace

FabricLane::~FabricLane() {
  std::unique_lock lock(exchange_->mutex());
  channel_.halt();

  const auto unheard = [&] {
    return channel_.awaitsAck() && channel_.failure().ok() && controlSocket_.listen(Clock::now()).ok();
  };
  if (controlSocket_ && !abandoned_)
    linger([&](Duration maxWait) { return waitWhile(unheard, maxWait, lock); });

  // A transfer that has begun cannot be recalled. It either ends, or the whole endpoint has to.
  if (!waitWhile([&] { return channel_.usesMemory(); }, kTimeToReleaseMemory, lock)) {
    exchange_->shutDown(
        {Blame::kPeer,
         "another connection on this NIC ended while its peer did not answer, and libfabric lets "
         "go of a buffer only by closing the endpoint that all connections share"});
  }
  channel_.leave();
}

// False after `maxWait` without an answer from the peer.
template <class Condition>
bool FabricLane::waitWhile(Condition condition, Duration maxWait, std::unique_lock<std::mutex>& lock) {
  uint64_t answers = channel_.answers();
  for (Time since = Clock::now(); exchange_->failure().ok() && condition();) {
    const Time now = Clock::now();
    const bool news = exchange_->progress();
    if (std::exchange(answers, channel_.answers()) != channel_.answers()) since = now;
    if (now - since > maxWait) return !condition();
    if (news) continue;
    lock.unlock();
    std::this_thread::sleep_for(20us);
    lock.lock();
  }
  return true;
}

Result<LaneKey> FabricLane::join() {
  const std::lock_guard lock(exchange_->mutex());
  return channel_.join();
}

Status FabricLane::meet(std::span<const std::byte> peersName, LaneKey peersKey, bool probes) {
  const std::lock_guard lock(exchange_->mutex());
  BRAID_TRY(channel_.meet(peersName, peersKey));
  if (probes) channel_.probe();
  return {};
}

Result<bool> FabricLane::probeReturned() {
  const std::lock_guard lock(exchange_->mutex());
  exchange_->progress();
  BRAID_TRY(channel_.failure());
  return !channel_.awaitsAck();
}

// A failure is left to poll, which gives it after what has arrived.
Result<size_t> FabricLane::send(std::span<const Frame> frames) {
  BRAID_TRY(ending_);
  const std::lock_guard lock(exchange_->mutex());
  const size_t taken = channel_.send(frames);
  if (taken < frames.size()) exchange_->progress();
  return taken;
}

uint64_t FabricLane::settled() { return channel_.settled(); }

Status FabricLane::poll(LaneSink& sink) {
  if (coarseNow() >= nextPeerCheck_) [[unlikely]]
    checkPeer(Clock::now());
  {
    const std::lock_guard lock(exchange_->mutex());
    channel_.deliverTo(sink);
    // Asking the provider may cost a system call, which just after a delivery would hold up the answer.
    if (channel_.inbox().empty() && !justDelivered_) exchange_->progress();
    arrivals_.swap(channel_.inbox());
    justDelivered_ = !arrivals_.empty();
  }
  if (!arrivals_.empty()) {
    const Status delivered = deliver(sink);
    arrivals_.clear();
    BRAID_TRY(delivered);
  }
  return ending_;
}

// The provider's word comes one check late, because the peer's end is the better explanation.
void FabricLane::checkPeer(Time now) {
  nextPeerCheck_ = now + timing::kRdmaSocketInterval;
  if (!ending_.ok()) return;
  ending_ = controlSocket_.listen(now);
  const std::lock_guard lock(exchange_->mutex());
  const Status& own = channel_.failure();
  if (!ending_.ok()) channel_.peerEnded();
  if (own.ok()) return;
  if (isFinal(own) || !exchange_->failure().ok() || (ending_.ok() && channelHadFailed_)) ending_ = own;
  channelHadFailed_ = true;
}

Status FabricLane::deliver(LaneSink& sink) {
  std::span<const std::byte> rest = arrivals_;
  for (Record record{}; takeFrom(rest, record); rest = rest.subspan(record.size)) {
    std::span<const std::byte> body = rest.first(record.size);
    if (PieceLanded landed{}; record.kind == Record::Kind::kLanded && takeFrom(body, landed)) {
      BRAID_TRY(sink.chunkLanded(landed.slot, landed.size));
    } else if (Label label{}; takeFrom(body, label)) {
      auto place = sink.placePacket(label, body.size());
      BRAID_TRY(place.status());
      copyInOrder(*place, body.data(), body.size());
      BRAID_TRY(sink.packetLanded(label, body.size()));
    }
  }
  return {};
}

void FabricLane::rest() {
  arrivals_.shrink_to_fit();
  const std::lock_guard lock(exchange_->mutex());
  channel_.inbox().shrink_to_fit();
}

// The fabric's silence counts only while the peer's process is known to run.
Health FabricLane::health(Attention attention, Time /*now*/) {
  const Health host = controlSocket_.hostHealth(attention != Attention::kIdle);
  if (attention == Attention::kIdle) {
    probedAt_.reset();
    return {};
  }
  controlSocket_.ask();
  const Duration gap =
      controlSocket_.lastAnswer() - std::exchange(lastSignOfLife_, controlSocket_.lastAnswer());
  const std::lock_guard lock(exchange_->mutex());
  if (std::exchange(probedAt_, channel_.answers()) != channel_.answers() || !channel_.awaitsPeer()) {
    silence_ = {};
  } else if (gap <= kMaxTimeBetweenAnswers) {
    silence_ += gap;
  }
  channel_.probe();
  return host.ended || host.overdue > silence_ ? host : Health{.overdue = silence_};
}

}  // namespace braid::ofi
