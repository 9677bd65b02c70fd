#pragma once

#include "plugin/core/connect/dial.h"

namespace braid {

// What all calls of one connection have in common.
struct DialPlan {
  const Settings& settings;
  const Agreement& agreement;
  Device device;
  std::vector<Roster::Entry> ownRails;  // only a sender's
  Token token;                          // of the peer's end
  Token caller;
  int trafficClass = -1;
};

// The calling side of one handshake.
class Dialer {
 public:
  Dialer(const DialPlan& plan, const Path& path, const Errand& errand, LaneRole role);

  Call::Stage advance();
  Result<OpenedLane> commit();

  const Status& failure() const { return failure_; }
  // A busy listener hangs up on callers that are slow to greet. That is no fault of the route.
  bool wasHungUpOn() const;
  // Null until it has come.
  const Greeting* answer() const { return answer_.isWhole() ? &answer_.greeting() : nullptr; }
  Duration roundTrip() const { return tcp::roundTrip(socket_); }

 private:
  Status openSetup(Rail& rail, int trafficClass);
  Status converse();
  void heedAnswer();
  void prepare();
  void fail(Call::Stage stage, const Status& cause);

  Greeting greeting_;
  uint8_t rail_;
  std::unique_ptr<LaneSetup> setup_;
  Status setupFailure_;
  Call::Stage stage_ = Call::Stage::kRinging;
  Status failure_;
  Fd socket_;
  size_t sent_ = 0;
  GreetingReader answer_;
  tcp::Sounder sounder_;
  Time nextSounding_;
};

// The handshakes of one errand: two where the message lane needs a return lane.
class DialledCall final : public Call {
 public:
  DialledCall(const DialPlan& plan, const Path& path, const Errand& errand);

  Stage advance() override;
  Farewell failure() const override;
  Result<std::vector<OpenedLane>> commit() override;

  // The one that failed, or else the first.
  const Dialer& speaker() const { return dialers_[speaker_]; }

 private:
  std::vector<Dialer> dialers_;
  size_t speaker_ = 0;
};

std::unique_ptr<Caller> callerFor(DialPlan plan);

}  // namespace braid
