#pragma once

#include "net_ib/verbs/cells.h"
#include "net_ib/verbs/return_ring.h"
#include "net_ib/verbs/verbs_lane.h"
#include "plugin/codec/stage.h"

namespace braid::verbs {

// The sender's end. It never uses more receives than the peer has posted: on eRDMA a missing one may end the
// connection. Each add gives false, and adds nothing, if there is no room now.
class SendingLane final : public VerbsLane {
 public:
  SendingLane(const Port& port, const LaneStyle& style);

  Status meet(const Address& peers, int trafficClass, const LaneStyle& style) override;
  Status start(const Window& peersScratch) override;
  Result<bool> hasStarted() override;

  Result<size_t> send(std::span<const Frame> frames) override;
  Status poll(LaneSink& sink) override;
  void countIn(WireCounters& counters) override { counters_ = &counters; }

 private:
  Result<bool> addChunk(const Frame& frame);
  bool addPart(const Frame& frame);
  bool compresses(const Frame& frame);
  bool addPiece(const Frame& frame);
  Record recordOf(Record::Kind kind, const Frame& frame, uint32_t size, const codec::Piece& piece = {}) const;
  bool addRecord(const Record& record, const std::byte* payload = nullptr);
  ibv_send_wr& openCell();
  // One receive is kept back for returning the ring's credits, or both ends could run dry.
  bool hasRoom(uint32_t requests) { return credits_ > 1 && queue().hasRoom(requests); }

  Status takeCompletions();
  Status readRing(LaneSink& sink);

  bool immediates_ = true;
  bool askedForPieceBuffer_ = false;
  uint32_t credits_ = kCells;
  uint32_t cells_ = 0;  // a cell, or a place for a piece, is free again once its credit is back
  uint32_t pieces_ = 0;
  uint32_t partOffset_ = 0;  // within the first chunk that has not been taken
  std::unique_ptr<RingReader> ring_;
  std::optional<Window> peersPieceBuffer_;
  codec::Gate gate_;
  bool askedAgain_ = false;
  Time startedAt_{};
  Duration roundTrip_{};
  WireCounters* counters_ = nullptr;
};

}  // namespace braid::verbs
