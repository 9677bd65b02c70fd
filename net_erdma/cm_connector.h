#pragma once

#include "net_ib/verbs/connector.h"
#include "net_ib/verbs/ports.h"

namespace braid::erdma {

// The context that librdmacm opened for a device. Queue pairs made through rdma_cm can use no other.
Result<ibv_context*> cmContextOf(const ibv_device& device);

// Connects queue pairs through rdma_cm, the only way in iWARP. One listening port serves them all.
verbs::ConnectorFactory cmConnectors(const verbs::Port& port, const IpAddress& address,
                                     const Settings& settings);

}  // namespace braid::erdma
