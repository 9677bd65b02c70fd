// Calls to the peer as recovery sees them. The real ones are handshakes over TCP; tests script their own.
#pragma once

#include "plugin/core/path/paths.h"

namespace braid {

// A lane fresh from its handshake.
struct OpenedLane {
  std::unique_ptr<Lane> lane;
  LaneRole role;
  uint8_t bulkIndex = 0;
  uint8_t rail = 0;    // of this end's device
  uint8_t path = 0;    // only a sender's
  uint32_t epoch = 0;  // each new message lane begins a later one
  IpAddress from;      // only a receiver's
};

// Why a connection has lost its lanes.
struct PathFault {
  Status cause;
  uint8_t rail = 0;
  uint8_t path = 0;      // only a sender's
  bool lasting = false;  // a link that is down or silent, unlike a reset
};

struct DialRequest {
  enum class Purpose : uint8_t {
    kMessageLane,  // with its return lane, where one is needed
    kBulkLane,
    kReconnect,  // a receiver asks its sender for new lanes
  };

  Purpose purpose = Purpose::kMessageLane;
  uint32_t epoch = 0;
  uint8_t bulkIndex = 0;
  PathFault reconnectRequest;
};

// What an end says of a connection that is over.
struct CloseRecord {
  Status cause;
  uint32_t landed = 0;  // a receiver's last acknowledgement, which may have been lost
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
    kNoLane,  // the peer answers, but these rails do not work
    kEnded,   // the peer's end of the connection is over
  };
  static bool isFailure(Stage stage) { return stage > Stage::kReady; }

  virtual ~Dial() = default;

  virtual Stage advance() = 0;
  // After a failure. Only with kEnded does `landed` count.
  virtual CloseRecord failure() const = 0;
  // Once ready. Until then the peer uses none of the lanes.
  virtual Result<std::vector<OpenedLane>> commit() = 0;
};

// Makes the calls of one connection.
class DialFactory {
 public:
  virtual ~DialFactory() = default;
  virtual std::unique_ptr<Dial> dial(const Path& path, const DialRequest& dialRequest) = 0;
};

}  // namespace braid
