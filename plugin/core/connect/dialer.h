#pragma once

#include "plugin/core/connect/dial.h"

namespace braid {

// What all calls of one connection have in common.
struct DialPlan {
  const Settings& settings;
  const TunerDigest& tunerDigest;
  Device device;
  std::vector<RailList::Entry> ownRails;  // only a sender's
  Token token;                            // of the peer's end
  Token caller;
  int trafficClass = -1;
};

// The calling side of one handshake.
class Dialer {
 public:
  Dialer(const DialPlan& plan, const Path& path, const DialRequest& dialRequest, LaneRole role);

  Dial::Stage advance();
  Result<OpenedLane> commit();

  const Status& failure() const { return failure_; }
  // A busy listener hangs up on callers that are slow to send a hello. That is no fault of the route.
  bool wasHungUpOn() const;
  // Null until it has come.
  const Hello* answer() const { return answer_.isWhole() ? &answer_.hello() : nullptr; }
  Duration roundTrip() const { return tcp::roundTrip(socket_); }

 private:
  Status openSetup(Rail& rail, int trafficClass);
  Status converse();
  void handleAnswer();
  void prepare();
  void fail(Dial::Stage stage, const Status& cause);

  Hello hello_;
  uint8_t rail_;
  std::unique_ptr<LaneSetup> setup_;
  Status setupFailure_;
  Dial::Stage stage_ = Dial::Stage::kConnecting;
  Status failure_;
  Fd socket_;
  size_t sent_ = 0;
  HelloReader answer_;
  tcp::KeepaliveProbe keepalive_;
  Time nextProbe_;
};

// The handshakes of one dial: two where the message lane needs a return lane.
class TcpDial final : public Dial {
 public:
  TcpDial(const DialPlan& plan, const Path& path, const DialRequest& dialRequest);

  Stage advance() override;
  CloseRecord failure() const override;
  Result<std::vector<OpenedLane>> commit() override;

  // The one that failed, or else the first.
  const Dialer& speaker() const { return dialers_[speaker_]; }

 private:
  std::vector<Dialer> dialers_;
  size_t speaker_ = 0;
};

std::unique_ptr<DialFactory> dialFactoryFor(DialPlan plan);

}  // namespace braid
