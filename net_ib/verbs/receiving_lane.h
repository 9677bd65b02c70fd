#pragma once

#include "net_ib/verbs/cell_reader.h"
#include "net_ib/verbs/return_ring.h"
#include "net_ib/verbs/verbs_lane.h"

namespace braid::verbs {

// The receiver's end.
class ReceivingLane final : public VerbsLane {
 public:
  ReceivingLane(const Port& port, LaneRole role);

  Status meet(const Address& peers, int trafficClass, const LaneStyle& style) override;
  Status start(const Window& peersScratch) override;

  Result<size_t> send(std::span<const Frame> frames) override;
  Status poll(LaneSink& sink) override;
  Status drain(LaneSink& sink) override;
  void countIn(WireCounters& counters) override { reader_.counters = &counters; }

 private:
  static Status postReceives(ibv_qp* qp, const PinnedBuffer& cells, const LaneStyle& style,
                             std::span<const uint32_t> indices);
  Result<int> takeCompletions(LaneSink& sink);
  Status received(const ibv_wc& completion, LaneSink& sink);
  bool addEntry(RingEntry entry, const std::byte* payload = nullptr);
  void offerPieceBuffer();

  CellReader reader_;
  std::unique_ptr<RingWriter> ring_;
  uint32_t posted_ = kCells;  // receives that have not completed
  uint32_t creditsOwed_ = 0;
  bool stopped_ = false;
  // The first. What had arrived by then is still delivered, unless the sink has refused some.
  Status failure_;
  bool refused_ = false;
};

}  // namespace braid::verbs
