#pragma once

#include "plugin/core/control_plane.h"

namespace braid {

// The answering side of one socket's handshake. Its calls never overlap, and hold no lock of the process
// while they open a lane or call a connection.
class ServerHandshake {
 public:
  enum class Outcome : uint8_t {
    kPending,
    kDone,
    kUnknownCaller,  // failure() says why
    kQuorum,         // the socket is for the tuners
  };

  // `interface` is that of the listen address which it came through.
  ServerHandshake(ControlPlane& plane, std::unique_ptr<Socket> socket, const Endpoint& from, size_t interface)
      : plane_(plane), socket_(std::move(socket)), from_(from), interface_(interface) {}
  ServerHandshake(const ServerHandshake&) = delete;
  ~ServerHandshake();

  // At each input, and now and then.
  Outcome advance();

  // Its token has been checked.
  bool isIdentified() const { return setup_ != nullptr; }
  // Its transport is at work, which the socket does not show.
  bool needsPolling() const { return isIdentified() && !transportIsReady_; }
  const Endpoint& from() const { return from_; }
  const Status& failure() const { return failure_; }
  const Hello& hello() const { return *reader_.hello(); }
  Socket& socket() const { return *socket_; }

 private:
  Outcome answerHello();
  Outcome acceptControlSocket();
  Outcome answerReconnectRequest(SendConnection& sender);
  Outcome answerLane(const Directory::Entry& entry);
  Status acceptLane(RecvConnection* receiver, Hello& reply);
  Result<uint8_t> railForLane() const;
  Outcome offerLane();
  Outcome decline(Hello reply);
  Outcome awaitCommit();
  void handOver();
  PeerPaths peerPaths() const;

  Outcome answer(Hello reply, Outcome outcome = Outcome::kDone);
  Outcome answerEnded(const CloseRecord& closeRecord);
  Outcome failAccept(const Status& cause, Duration grace);
  std::string callerName() const;

  ControlPlane& plane_;
  std::unique_ptr<Socket> socket_;
  const Endpoint from_;
  const size_t interface_;
  HelloReader reader_;
  Status failure_;
  std::shared_ptr<Peer> peer_;
  Device device_;
  uint8_t rail_ = 0;
  std::unique_ptr<LaneSetup> setup_;
  std::optional<Hello> reply_;  // until the transport can offer
  std::unique_ptr<Lane> returnLane_;
  bool transportIsReady_ = false;
  bool committed_ = false;
};

}  // namespace braid
