// The one implementation behind every version of the net table. Nothing is thrown out of these, and
// every output is written, because NCCL passes stale values in.
#pragma once

#include "plugin/abi/net_properties.h"

namespace braid {
class Network;
}

namespace braid::abi {

// The process's one, which CollNet shares. This alone may throw.
Network& network();

nccl::Result init(nccl::Logger logger);
nccl::Result init(void** context, uint64_t commId, int trafficClass, nccl::Logger logger);
nccl::Result openContext(void** context, uint64_t commId, int trafficClass);
nccl::Result closeContext(void* context);

nccl::Result devices(int* count);
nccl::Result properties(int device, nccl::PropertiesV12* out);

nccl::Result listen(void* context, int device, void* handle, void** listenComm);
nccl::Result connect(void* context, int device, int trafficClass, void* handle, void** sendComm);
nccl::Result accept(void* listenComm, void** recvComm);
nccl::Result closeListen(void* listenComm);
nccl::Result close(void* comm);

nccl::Result regMr(void* comm, void* data, size_t bytes, int type, void** mhandle);
nccl::Result regMrDmaBuf(void* comm, void* data, size_t bytes, int type, uint64_t offset, int fd,
                         void** mhandle);
nccl::Result deregMr(void* comm, void* mhandle);

nccl::Result isend(void* sendComm, void* data, size_t bytes, int tag, void* mhandle, void** request);
// Size is int or size_t.
template <class Size>
nccl::Result irecv(void* recvComm, int n, void** data, Size* sizes, int* tags, void** mhandles,
                   void** request);
nccl::Result iflush(void* recvComm, int n, void** data, int* sizes, void** mhandles, void** request);
nccl::Result test(void* request, int* done, int* sizes);

}  // namespace braid::abi
