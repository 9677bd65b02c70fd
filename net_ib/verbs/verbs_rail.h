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
  // Whether a 128-byte line may land in pieces while LL128 may be in use. The rail then stages what it
  // receives, and offers no GPU memory.
  bool tearsLines = false;
  bool driverHasPeerMemory = true;
};

std::unique_ptr<Rail> makeRail(const Host& host, Port port, RailPlan plan);

}  // namespace braid::verbs
