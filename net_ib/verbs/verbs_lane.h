#pragma once

#include <optional>

#include "net_ib/verbs/connector.h"
#include "net_ib/verbs/ports.h"
#include "net_ib/verbs/send_queue.h"
#include "plugin/base/util/clock.h"

namespace braid::verbs {

// How a lane moves chunks.
struct LaneStyle {
  LaneRole role;
  // A send may complete before it has arrived, as in iWARP. A read returns only after all before it has.
  bool completesEarly = false;
  bool staged = false;  // as SENDs that the receiver's CPU places in order, and not as RDMA writes
  uint32_t separateNoticeBytes = UINT32_MAX;  // larger writes get their immediate on a write of its own
  Compression compression{};
};

// What the two ends of a lane on one reliable queue pair have in common. Only completions are trusted for the
// order of what the sender sends.
class VerbsLane : public Lane {
 public:
  ~VerbsLane() override;

  // Set-up, in this order.
  Status open(const ConnectorFactory& connectors, const LaneSpec& spec);
  Connector& connector() const { return *connector_; }
  virtual Status meet(const Address& peers, int trafficClass, const LaneStyle& style) = 0;
  // Once the connector is ready. The sender then makes a round trip, with the receiver's scratch bytes.
  virtual Status start(const Window& peersScratch) = 0;
  virtual Result<bool> hasStarted() { return true; }
  // An idle queue pair never notices that its peer has gone; the end of this socket tells. Only the message
  // lane keeps it, so a connection has one socket.
  void watchPeerThrough(Fd socket);

  uint64_t settled() final { return queue().settled(); }
  Health health(Attention attention, Time now) final;
  void abandon() final;

 protected:
  struct Depths {
    uint32_t sends;
    uint32_t maxUnsignalled;
    uint32_t receives;
  };
  // What the queue pair uses. A connector that is still at work keeps it alive.
  struct Resources {
    Owned<ibv_cq> cq;
    std::unique_ptr<PinnedBuffer> cells;  // and the ring
    std::unique_ptr<PinnedBuffer> pieces;
  };

  VerbsLane(const Port& port, const Depths& depths) : port_(port), depths_(depths) {}

  void startQueue();
  SendQueue& queue() { return *queue_; }
  // With `settles`, the frames taken so far are settled once the chain has arrived.
  Status postChain(bool settles);
  Result<int> pollCompletions(std::span<ibv_wc> completions);
  Status checkPeer();
  Status explained(const Status& cause);

  const Port& port_;
  LaneStyle style_{};
  const std::shared_ptr<Resources> resources_ = std::make_shared<Resources>();
  std::optional<Window> peersScratch_;
  uint64_t framesTaken_ = 0;

 private:
  void awaitLastPackets();
  const Status& askSocket();

  const Depths depths_;
  uint64_t framesPosted_ = 0;  // in chains that settle
  bool broken_ = false;
  Fd socket_;
  int pollsUntilClock_ = 0;
  Time nextPeerCheck_{};
  Status peerGone_;
  std::optional<uint32_t> probedAt_;  // the count of completed requests at the last look at its health
  bool awaitedAtProbe_ = false;
  Time quietSince_{};
  std::unique_ptr<SendQueue> queue_;
  std::unique_ptr<Connector> connector_;  // the queue pair goes first, before what it uses
};

}  // namespace braid::verbs
