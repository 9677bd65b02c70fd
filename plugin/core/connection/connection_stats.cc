// What a connection tells the recorder.
#include "plugin/core/connection/connection.h"
#include "plugin/recorder/recorder.h"

namespace braid {

void Connection::recordIn(recorder::Recorder& recorder, uint64_t id, const char* device) {
  if constexpr (!recorder::kBuiltIn) return;
  const std::lock_guard lock(mutex_);
  recorder_ = &recorder;
  statsSlot_ = std::make_shared<recorder::StatsSlot>(recorder::StatsSlot::Identity{
      id, side_ == Side::kSender, peerPaths_.peerName, device, peerPaths_.peerRank});
  publishStats(timing::now());
  recorder.follow(statsSlot_);
}

void Connection::noteResumed() {
  recorder::ConnectionStats& stats = meter_.stats;
  ++stats.totals.reconnects;
  // Only the sender knows which NIC was at fault.
  if (side_ == Side::kSender && fault_ && fault_->rail != rail_) ++stats.totals.failovers;
  stats.fault = fault_ ? fault_->cause : Status();
  fault_.reset();
  detector_.lanesHaveResumed();
  transition(Trigger::kResumed);
}

void Connection::publishStats(Time now) {
  if (!statsSlot_) return;
  countRetransmits(now);
  meter_.tick(now, [&] { return lanes_.messages ? lanes_.messages->backlog() : 0; });
  recorder::ConnectionStats& stats = meter_.stats;
  stats.totals.wireBytes = wireCounters_.bytes.load(std::memory_order_relaxed);
  stats.totals.codingNanoseconds = wireCounters_.codingNanoseconds.load(std::memory_order_relaxed);
  stats.nic = railInUse().name.c_str();
  stats.transport = railInUse().transportName.c_str();
  stats.cutOff = state_ != State::kEstablished && !isOver();
  stats.waitingFor = stats.cutOff ? "a path to the peer" : waitingFor();
  stats.closed = released_;
  statsSlot_->update(stats, now);
}

// It costs a system call for each lane, so an idle connection is not asked.
void Connection::countRetransmits(Time now) {
  recorder::Totals& totals = meter_.stats.totals;
  if (now < nextRetransmitCount_ && !released_) return;
  if (std::exchange(messagesAtRetransmitCount_, totals.messages) == totals.messages && !pending()) return;
  nextRetransmitCount_ = now + timing::kRetransmitCountInterval;
  lanes_.forEach([&](QueuedLane& lane) {
    const uint32_t count = lane->retransmits();
    totals.retransmits += count - std::exchange(lane.retransmitsCounted, count);
  });
}

// Only a failure that reaches NCCL, or that NCCL caused, goes on record.
void Connection::recordError(const Status& cause, const std::string& text) {
  if (!statsSlot_) return;
  meter_.stats.failure = cause;
  publishStats(timing::now());
  recorder_->recordError(text);
}

}  // namespace braid
