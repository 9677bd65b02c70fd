#pragma once

#include "net_ib/fabric/channel.h"
#include "net_ib/fabric/control_socket.h"

namespace braid::ofi {

// A channel as core sees it. A packet is settled once the peer's process has acknowledged it, since a
// provider's own completion may only mean that it has made a copy.
class FabricLane final : public Lane {
 public:
  FabricLane(std::shared_ptr<Exchange> exchange, Side side)
      : exchange_(std::move(exchange)), channel_(*exchange_, side) {}
  ~FabricLane() override;

  // Set-up, in this order. Only the sender probes.
  Result<LaneKey> join();
  Status meet(std::span<const std::byte> peersName, LaneKey peersKey, bool probes);
  Result<bool> probeReturned();
  void watchPeerThrough(Fd socket) { controlSocket_ = ControlSocket(std::move(socket)); }

  Result<size_t> send(std::span<const Frame> frames) override;
  uint64_t settled() override;
  Status poll(LaneSink& sink) override;
  void rest() override;
  Health health(Attention attention, Time now) override;
  void abandon() override { abandoned_ = true; }

 private:
  void checkPeer(Time now);
  Status deliver(LaneSink& sink);
  template <class Condition>
  bool waitWhile(Condition condition, Duration maxWait, std::unique_lock<std::mutex>& lock);

  const std::shared_ptr<Exchange> exchange_;
  Channel channel_;
  ControlSocket controlSocket_;
  std::vector<std::byte> arrivals_;
  Status ending_;
  bool channelHadFailed_ = false;
  bool justDelivered_ = false;
  bool abandoned_ = false;
  Time nextPeerCheck_{};

  std::optional<uint64_t> probedAt_;  // the channel's answers when silence was last timed
  Time lastSignOfLife_{};
  Duration silence_{};
};

}  // namespace braid::ofi
