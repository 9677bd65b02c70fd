// What a connection tells the recorder.
#include "plugin/core/connection/connection.h"
#include "plugin/recorder/recorder.h"

namespace braid {

void Connection::recordIn(recorder::Recorder& recorder, uint64_t id, const char* device) {
  if constexpr (!recorder::kBuiltIn) return;
  const std::lock_guard lock(mutex_);
  recorder_ = &recorder;
  chart_ = std::make_shared<recorder::Chart>(
      recorder::Chart::Identity{id, side_ == Side::kSender, reach_.peer, device});
  updateChart(reach_.clock());
  recorder.follow(chart_);
}

void Connection::noteResumed(const std::optional<Breach>& breach) {
  recorder::Vitals& vitals = meter_.vitals;
  ++vitals.totals.reconnects;
  // Only the sender knows which NIC was at fault.
  if (side_ == Side::kSender && breach && breach->rail != rail_) ++vitals.totals.failovers;
  vitals.fault = breach ? breach->cause : Status();
}

void Connection::updateChart(Time now) {
  if (!chart_) return;
  countRetransmits(now);
  recorder::Vitals& vitals = meter_.vitals;
  vitals.nic = railInUse().name.c_str();
  vitals.transport = railInUse().transportName.c_str();
  vitals.waitingFor = breach_ ? "a path to the peer" : waitingFor();
  vitals.closed = closed_;
  chart_->update(vitals, now);
}

// It costs a system call for each lane, so an idle connection is not asked.
void Connection::countRetransmits(Time now) {
  recorder::Totals& totals = meter_.vitals.totals;
  if (now < nextRetransmitCount_ && !closed_) return;
  if (std::exchange(messagesAtRetransmitCount_, totals.messages) == totals.messages && !pending()) return;
  nextRetransmitCount_ = now + std::chrono::seconds(1);
  lanes_.forEach([&](QueuedLane& lane) {
    const uint32_t count = lane->retransmits();
    totals.retransmits += count - std::exchange(lane.retransmitsCounted, count);
  });
}

// Only a failure that reaches NCCL, or that NCCL caused, goes on record.
void Connection::recordError(const Status& cause, const std::string& text) {
  if (!chart_) return;
  meter_.vitals.failure = cause;
  updateChart(reach_.clock());
  recorder_->recordError(text);
}

}  // namespace braid
