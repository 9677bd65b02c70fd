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
struct Breach {
  Status cause;
  uint8_t rail = 0;
  uint8_t path = 0;      // only a sender's
  bool lasting = false;  // a link that is down or silent, unlike a reset
};

struct Errand {
  enum class Purpose : uint8_t {
    kMessageLane,  // with its return lane, where one is needed
    kBulkLane,
    kComplaint,  // a receiver asks its sender for new lanes
  };

  Purpose purpose = Purpose::kMessageLane;
  uint32_t epoch = 0;
  uint8_t bulkIndex = 0;
  Breach complaint;
};

// What an end says of a connection that is over.
struct Farewell {
  Status cause;
  uint32_t landed = 0;  // a receiver's last acknowledgement, which may have been lost
};

// One try on one path. It never blocks.
class Call {
 public:
  enum class Stage : uint8_t {
    kRinging,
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

  virtual ~Call() = default;

  virtual Stage advance() = 0;
  // After a failure. Only with kEnded does `landed` count.
  virtual Farewell failure() const = 0;
  // Once ready. Until then the peer uses none of the lanes.
  virtual Result<std::vector<OpenedLane>> commit() = 0;
};

// Makes the calls of one connection.
class Caller {
 public:
  virtual ~Caller() = default;
  virtual std::unique_ptr<Call> call(const Path& path, const Errand& errand) = 0;
};

}  // namespace braid
