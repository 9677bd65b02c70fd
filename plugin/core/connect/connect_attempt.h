#pragma once

#include "plugin/core/connect/client_handshake.h"
#include "plugin/core/connection/send_connection.h"

namespace braid {

// A connect that NCCL is polling, or has abandoned. It searches the routes to the peer, and then the other
// rails if the peer answers but the chosen ones do not work. Its calls are safe from any thread.
class ConnectAttempt {
 public:
  ConnectAttempt(DialPlan plan, const std::vector<Route>& routes, uint32_t bulkLanes);

  const Token& caller() const { return caller_; }

  // Null until the connection is made.
  Result<std::shared_ptr<SendConnection>> poll();
  // The one that worked, once it is made.
  const Route& route() const { return route_; }

  // For the background thread: sends the hello in time, and closes sockets that the peer has given up.
  void onTick();
  void cancel();

  // Below these, the limits suit the round trip.
  wire::EagerLimits maxEagerLimits = wire::kLongLimits;

 private:
  void search(std::vector<Path> paths, bool isGuess);
  Result<bool> advance(Time now);
  Status noteFailure(const PathSearch::Outcome& outcome, Time now);
  Status tryOtherRails(const PathSearch::Outcome& outcome);
  Status judge(Time now);
  std::string peerName(const PathSearch::Outcome& outcome) const;
  std::string failuresText() const;
  void tellOfDetours() const;
  std::shared_ptr<SendConnection> conclude();
  void end(const Status& cause);

  const Token caller_;
  const uint32_t bulkLanes_;
  const Time started_ = timing::now();
  std::mutex mutex_;
  Status failure_;
  Route route_;
  std::optional<DialPlan> plan_;  // until it ends
  PeerPaths candidates_;
  std::unique_ptr<PathSearch> search_;
  PathSearch::Outcome found_;
  std::vector<uint32_t> errors_;  // of each candidate
  std::optional<Time> refusedSince_;
  Status railFailure_;  // of the chosen rails, once the search has turned to others
  Time judgedAt_ = started_;
  bool warnedOfFailures_ = false;
  bool warnedOfSilence_ = false;
};

}  // namespace braid
