#pragma once

#include <rdma/rdma_cma.h>

#include "plugin/base/os/process.h"
#include "plugin/base/os/shared_library.h"

namespace braid::erdma {

struct CmLibrary {
  SharedLibrary file{"librdmacm.so.1"};

  BRAID_REQUIRED(getDevices, rdma_get_devices);
  BRAID_REQUIRED(freeDevices, rdma_free_devices);
  BRAID_REQUIRED(createChannel, rdma_create_event_channel);
  BRAID_REQUIRED(createId, rdma_create_id);
  BRAID_REQUIRED(destroyId, rdma_destroy_id);
  BRAID_REQUIRED(bind, rdma_bind_addr);
  BRAID_REQUIRED(listen, rdma_listen);
  BRAID_REQUIRED(sourcePort, rdma_get_src_port);
  BRAID_REQUIRED(resolveAddress, rdma_resolve_addr);
  BRAID_REQUIRED(resolveRoute, rdma_resolve_route);
  BRAID_REQUIRED(createQp, rdma_create_qp);
  BRAID_REQUIRED(destroyQp, rdma_destroy_qp);
  BRAID_REQUIRED(connect, rdma_connect);
  BRAID_REQUIRED(accept, rdma_accept);
  BRAID_REQUIRED(reject, rdma_reject);
  BRAID_REQUIRED(getEvent, rdma_get_cm_event);
  BRAID_REQUIRED(ackEvent, rdma_ack_cm_event);
  BRAID_REQUIRED(eventText, rdma_event_str);
};

// Check file.status() before any other use.
inline const CmLibrary& cm() { return perProcess<CmLibrary>(); }

}  // namespace braid::erdma
