// Calls to the peer as connections see them. The real ones are ClientHandshakes.
#pragma once

#include "plugin/core/peer/paths.h"

namespace braid {

// A lane fresh from its handshake.
struct OpenedLane {
  std::unique_ptr<Lane> lane;
  std::unique_ptr<Lane> returnLane;  // beside a message lane that is one-way
  LaneRole role{};
  uint8_t bulkIndex = 0;
  uint8_t rail = 0;    // of this end's device
  uint8_t path = 0;    // only a sender's
  uint32_t epoch = 0;  // each new message lane begins a later one

  // For one that is of no use. The peer must not take its end for that of the connection.
  void abandon() const {
    if (lane) lane->abandon();
    if (returnLane) returnLane->abandon();
  }
};

// What is wrong with a lane.
struct PathFault {
  Status cause;
  uint8_t rail = 0;
  uint8_t path = 0;      // only a sender's
  bool lasting = false;  // a link that is down or silent, unlike a reset
};

struct DialRequest {
  enum class Purpose : uint8_t {
    kMessageLane,
    kBulkLane,
    kReconnect,  // a receiver asks its sender for new lanes
  };

  Purpose purpose = Purpose::kMessageLane;
  uint32_t epoch = 0;
  uint8_t bulkIndex = 0;
  // The rails were chosen before the peer's were known, and the dial ends if others look better.
  bool isGuess = false;
  // Of a reconnect request:
  PathFault fault;
  Hello::Condition condition{};
};

// What an end says of a connection that is over.
struct CloseRecord {
  Status cause;
  std::optional<uint32_t> landed;  // a receiver's last acknowledgement, which may have been lost
};

// One try on one path. It never blocks.
class Dial {
 public:
  enum class Stage : uint8_t {
    kConnecting,
    kWaiting,  // the peer's host has taken it, and its process has yet to answer
    kPreparing,
    kReady,
    // Failures:
    kNoRoute,
    kRefused,
    kHungUp,    // by a busy listener, or by a proxy with nobody behind it
    kDeclined,  // by this process or the peer's, which says nothing about the path
    kNoLane,    // the peer answers, but these rails do not work
    kEnded,     // the peer's end of the connection is over
  };
  static bool isFailure(Stage stage) { return stage > Stage::kReady; }

  virtual ~Dial() = default;

  virtual Stage advance() = 0;
  // After a failure.
  virtual CloseRecord failure() const = 0;
  // Once ready. Until then the peer does not use the lane.
  virtual Result<OpenedLane> commit() = 0;

  // Null until the peer's process has answered.
  virtual const Hello* answer() const { return nullptr; }
  virtual Duration roundTrip() const { return {}; }
};

// Makes the dials of one connection.
class DialFactory {
 public:
  virtual ~DialFactory() = default;
  virtual std::unique_ptr<Dial> dial(const Path& path, const DialRequest& request) = 0;
};

}  // namespace braid
