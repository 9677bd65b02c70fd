#pragma once

#include "net_ib/verbs/connector.h"
#include "net_ib/verbs/ports.h"

namespace braid::verbs {

// What differs between the transports that run on verbs.
struct RailPlan {
  const char* transportName;
  const char* fabric;
  ConnectorFactory connectors;
  std::string interface;  // its Ethernet interface, if it has one
  std::string path;       // for the start-up line
  int speedMbps;
  // Unless stock's variables say otherwise:
  int queuePairs;
  bool splitsMessages;
  bool adaptiveRouting = false;
  bool completesEarly = false;  // as in LaneStyle
  // What keeps LL128 right where its lines may land in pieces.
  enum class Ll128Guard : uint8_t {
    kNone,
    kHostMemory,  // without GPU-direct, NCCL does not pick it
    kStaging,     // that too, and the CPU places what arrives
  };
  Ll128Guard ll128Guard = Ll128Guard::kNone;
  bool driverHasPeerMemory = true;
};

std::unique_ptr<Rail> makeRail(const Host& host, Port port, RailPlan plan);

}  // namespace braid::verbs
