#pragma once

#include "plugin/core/connect/dialer.h"
#include "plugin/core/connection/send_connection.h"

namespace braid {

// A connect that NCCL is polling, or has abandoned. It tries each route in turn, round after round, and other
// rails if the peer answers but the chosen ones do not work. Its calls are safe from any thread.
class ConnectAttempt {
 public:
  ConnectAttempt(const Host& host, DialPlan plan, std::vector<Route> routes, uint32_t bulkLanes);

  const Token& caller() const { return plan_.caller; }

  // Null until the connection is made.
  Result<std::shared_ptr<SendConnection>> poll();
  // The one that worked, once it is made.
  Route route() const { return path().route; }

  // For the background thread: sends the hello in time, and closes sockets that the peer has given up.
  void onTick();
  void cancel();

 private:
  Path path() const;
  std::string peer() const;
  Result<bool> advance();
  Status tryNextRail(const Status& cause);
  Status tryNextRoute(const Status& cause, bool refused, Time now);
  Status endRound(Time now);
  void tellOfDetours() const;
  Result<std::shared_ptr<SendConnection>> conclude();

  std::mutex mutex_;
  const Host& host_;
  const DialPlan plan_;
  const std::vector<Route> routes_;
  const uint32_t bulkLanes_;
  std::optional<TcpDial> dial_;
  Status failure_;

  size_t firstRoute_ = 0;
  std::vector<std::string> failures_;  // of this round, one for each route tried
  std::vector<Path> otherRails_;       // yet to be tried, the present one last
  Status railFailure_;                 // the first
  int rounds_ = 0;
  int hangUps_ = 0;
  bool refusedThisRound_ = false;
  bool warnedOfSilence_ = false;
  bool warnedOfFailures_ = false;
  std::optional<Time> refusedSince_;
  Time started_ = Clock::now();
  Time dialStart_ = started_;
};

}  // namespace braid
