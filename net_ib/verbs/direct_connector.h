#pragma once

#include "net_ib/verbs/connector.h"
#include "net_ib/verbs/ports.h"

namespace braid::verbs {

// Connects queue pairs by setting their attributes, as InfiniBand and RoCE allow.
ConnectorFactory directConnectors(const Port& port, const Settings& settings);

}  // namespace braid::verbs
