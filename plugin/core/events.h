// What core tells people about connecting and recovery. Code acts on the kinds and codes; only events.cc
// has the words.
#pragma once

#include <string>

#include "plugin/base/net/address.h"
#include "plugin/base/util/clock.h"
#include "plugin/base/util/status.h"
#include "plugin/core/wire/tuner_digest.h"

namespace braid {

struct Event {
  enum class Kind : uint8_t {
    kPathLost,  // `other` carries the traffic
    kPathRestored,
    kMemberMissing,  // of a bond
    kReconnected,    // on the same path
    kOutage,         // lasts up to `limit`
    kFewerBulkLanes,
    // Of a first connect:
    kNoAnswer,
    kStillConnecting,
    kOtherRoute,
    kOtherRail,
    kSlowLane,
  };

  Kind kind;
  std::string peer;
  std::string path;
  std::string other;
  Status cause;
  Duration limit{};
};

// What is not news, as another connection has told it, goes only to the detailed log.
void tell(const Event& event, bool isNews = true);

namespace errors {

// Of a lane:
Status linkDown(const std::string& rail);
Status reset();
Status silent();
Status largePacketsLost(uint32_t packetBytes);
Status returnLaneEnded(bool inOrder);
Status senderMoved();
Status shortOfSockets();

// Of a dial:
Status noAnswer(bool inSetup);
Status heldBack();
Status otherSubnet(const Subnet& own, const IpAddress& peers);
Status unknownListener();
Status controlSocketLost();
Status laneGivenUp();
Status tunersDiffer(const TunerDigest& senders, const TunerDigest& receivers);
Status noCommonFabric(const std::string& senders, const std::string& receivers);

// Of a connection:
Status aborted();
Status lostByNic();
Status closed(const Status& reason);
Status reportedByPeer(Blame blame, Code code, const std::string& text);
Status peerClosed();
Status peerRefuses();
Status unreachable(Duration timeout, const Status& cause);
// `tried` lists the routes and their failures.
Status cannotConnect(const std::string& tried, Code why);
Status withTries(const Status& cause, const std::string& tried);
// Either end may be the one to see that a send does not fit its receive.
Status oversized(uint32_t size, uint32_t capacity, int tag);

}  // namespace errors
}  // namespace braid
