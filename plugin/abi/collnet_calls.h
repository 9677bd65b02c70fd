// The one implementation behind every version of the CollNet table, under the rules of net_calls.h.
#pragma once

#include "plugin/abi/collnet_tables.h"

namespace braid::abi::coll {

nccl::Result devices(int* count);
nccl::Result openContext(void** context, uint64_t commId);

nccl::Result listen(void* context, int device, void* handle, void** listenComm);
nccl::Result connect(void** handles, int members, int rank, void* listenComm, void** collComm);
nccl::Result closeListen(void* listenComm);
nccl::Result close(void* collComm);

nccl::Result reduceSupport(int type, int op, int* supported);
nccl::Result regMr(void* collComm, void* data, size_t bytes, int type, void** mhandle);
nccl::Result deregMr(void* collComm, void* mhandle);

nccl::Result iallreduce(void* collComm, void* input, void* output, size_t count, int type, int op,
                        void* inputMhandle, void* outputMhandle, void** request);
// `part` is the first of `partCount`.
nccl::Result iallgather(void* collComm, void* input, int partCount, nccl::PartV9 part, size_t bytesPerRank,
                        size_t windowOffset, size_t windowBytes, void* inputMhandle, void** request);
nccl::Result ireducescatter(void* collComm, int partCount, nccl::PartV9 part, void* output,
                            size_t bytesPerRank, size_t windowOffset, size_t windowBytes, int type, int op,
                            void* outputMhandle, void** request);
nccl::Result iflush(void* collComm, void* data, int bytes, void* mhandle, void** request);
nccl::Result test(void* request, int* done, int* bytes);

}  // namespace braid::abi::coll
