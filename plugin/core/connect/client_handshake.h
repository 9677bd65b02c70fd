#pragma once

#include "plugin/core/connect/hello_exchange.h"
#include "plugin/core/peer/peer.h"

namespace braid {

struct ControlPlane;

// What all dials of one connection have in common.
struct DialPlan {
  ControlPlane& plane;
  std::shared_ptr<Peer> peer;
  Device device;
  Token token;  // of the peer's end
  Token caller;
  int trafficClass = -1;
  uint32_t turn = 0;  // among the connections of its first rail
};

// The calling side of a handshake: for a lane, or for a receiver's reconnect request.
class ClientHandshake final : public Dial {
 public:
  ClientHandshake(const DialPlan& plan, const Path& path, const DialRequest& request);

  Stage advance() override;
  CloseRecord failure() const override { return failure_; }
  Result<OpenedLane> commit() override;
  const Hello* answer() const override { return exchange_ ? exchange_->answer() : nullptr; }
  Duration roundTrip() const override { return roundTrip_; }

 private:
  Status describeLane(const DialPlan& plan, Rail& rail);
  bool awaitControlSocket();
  void handleAnswer(const Hello& heard);
  Status objectionTo(const RailList& peers) const;
  void prepare();
  void fail(Stage stage, const Status& cause);

  const std::shared_ptr<Peer> peer_;
  const IpAddress address_;
  const uint8_t rail_;
  const WatchedRail& ownRail_;
  const Settings& settings_;
  const bool needsReturnLane_;
  const bool isGuess_;
  Hello hello_;
  Stage stage_ = Stage::kConnecting;
  CloseRecord failure_;
  Peer::Control control_;
  std::unique_ptr<ReturnReader> returnLane_;
  std::unique_ptr<LaneSetup> setup_;
  std::optional<HelloExchange> exchange_;
  bool helloIsSet_ = false;
  bool warnedOfDelay_ = false;
  Time answeredAt_{};
  Duration roundTrip_{};
};

std::unique_ptr<DialFactory> dialFactoryFor(DialPlan plan);

// A socket needs no such check: the kernel may have another way to its address.
Status checkLink(const Rail& rail);

}  // namespace braid
