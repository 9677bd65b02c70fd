#pragma once

#include <optional>

#include "net_ib/verbs/cell_reader.h"
#include "net_ib/verbs/connector.h"
#include "net_ib/verbs/ports.h"
#include "net_ib/verbs/send_queue.h"
#include "plugin/base/util/clock.h"

namespace braid::verbs {

// How a lane moves chunks.
struct LaneStyle {
  LaneRole role;
  Side side;
  bool staged = false;  // as SENDs that the receiver's CPU places in order, and not as RDMA writes
  uint32_t separateNoticeBytes = UINT32_MAX;  // larger writes get their immediate on a write of its own
};

// A lane on one reliable queue pair. Only completions are trusted for order, never the data's arrival.
class VerbsLane final : public Lane {
 public:
  static Result<std::unique_ptr<VerbsLane>> open(const Port& port, const ConnectorFactory& connectors,
                                                 Side side);
  explicit VerbsLane(const Port& port) : port_(port) {}
  ~VerbsLane() override;

  // Set-up, in this order. Only the sender probes, and the receiver learns its scratch bytes from that.
  Connector& connector() const { return *connector_; }
  Status meet(const Address& peers, int trafficClass, const LaneStyle& style);
  void start();
  Status probe(const Window& peersScratch);
  Result<bool> probeReturned();
  // An idle queue pair never notices that its peer has gone; the end of this socket tells. Only the message
  // lane keeps it, so a connection has one socket.
  void watchPeerThrough(Fd socket);

  Result<size_t> send(std::span<const Frame> frames) override;
  uint64_t settled() override { return queue_->settled(); }
  Status poll(LaneSink& sink) override;
  Health health(Attention attention, Time now) override;
  void abandon() override;

 private:
  static constexpr uint64_t kFirstReceiveId = 1 << 8;

  bool addChunk(const Frame& frame);
  Status postChain(bool signal);
  Status postReceives(ibv_qp* qp, std::span<const uint32_t> cells);
  Result<int> drain(LaneSink* sink);
  Status received(const ibv_wc& completion, LaneSink& sink);
  Status checkPeer();
  Status explained(const Status& cause);

  const Port& port_;
  LaneStyle style_{};
  bool immediates_ = true;
  bool broken_ = false;
  CellReader reader_;
  uint64_t framesTaken_ = 0;
  uint32_t firstChunkPosted_ = 0;
  Fd socket_;
  Time nextPeerCheck_{};
  Status peerGone_;
  std::optional<uint32_t> probedAt_;  // the count of completed requests at the last look at its health
  bool awaitedAtProbe_ = false;
  Time quietSince_{};

  // The queue pair goes first, before what it uses.
  Owned<ibv_cq> cq_;
  std::unique_ptr<PinnedBuffer> receiveCells_;
  std::unique_ptr<PinnedBuffer> sendCells_;
  std::optional<SendQueue> queue_;
  std::unique_ptr<Connector> connector_;
};

}  // namespace braid::verbs
