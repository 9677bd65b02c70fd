#include "plugin/abi/collnet_calls.h"

#include <cstring>

#include "plugin/abi/boundary.h"
#include "plugin/abi/device_list.h"
#include "plugin/abi/net_calls.h"
#include "plugin/base/util/text.h"
#include "plugin/collnet/bootstrap/join.h"
#include "plugin/core/network.h"

namespace braid::abi::coll {
namespace {

using collnet::Collective;
using collnet::Group;
using collnet::Operation;
using collnet::Registration;

// `connect` is not told the device, so a listener's pointer is its ticket with the device in the low bits.
constexpr uintptr_t kDevicesInListener = 256;
Ticket ticketOf(void* listenComm) { return reinterpret_cast<uintptr_t>(listenComm) / kDevicesInListener; }
int deviceOf(void* listenComm) {
  return static_cast<int>(reinterpret_cast<uintptr_t>(listenComm) % kDevicesInListener);
}

bool enabled() { return network().devices().host().settings.collNet; }

template <class Use>
nccl::Result withGroup(void* collComm, Use use) {
  return guarded([&] {
    Group& group = *static_cast<Group*>(collComm);
    if (!group.inherited()) [[likely]]
      return use(group);
    return logged({Blame::kUsage, "CollNet cannot be used after fork; make a new communicator in the child"});
  });
}

collnet::Operand operand(void* data, void* mhandle) { return {data, static_cast<Registration*>(mhandle)}; }

Result<Operation> reductionOf(Collective collective, int type, int op) {
  if (!collnet::canReduce(type, op))
    return Status(Blame::kUsage, format("reduction %d of data type %d is not supported", op, type));
  return Operation{collective, static_cast<collnet::DataType>(type), static_cast<collnet::Operator>(op)};
}

Result<Operation> inWindow(Result<Operation> operation, int partCount, const nccl::PartV9& part,
                           size_t bytesPerRank, size_t offset, size_t bytes) {
  BRAID_TRY(operation.status());
  if (partCount != 1 || part.size < bytes)
    return Status(Blame::kUsage, format("a window of %zu bytes must come as one part that holds it", bytes));
  operation->bytesPerRank = bytesPerRank;
  operation->offset = offset;
  operation->bytes = bytes;
  return operation;
}

Status post(Group& group, Result<Operation> operation, collnet::Operand input, collnet::Operand output,
            void** request) {
  if (!operation.ok()) return group.refuse(operation.status());
  auto call = group.post(*operation, input, output);
  if (call.ok()) *request = *call;
  return call.status();
}

}  // namespace

// NCCL merges these devices' properties into the net's even while CollNet is off.
nccl::Result devices(int* count) {
  const nccl::Result result = collNetDevices.count(count);
  if (result == nccl::Result::kSuccess && !enabled()) *count = 0;
  return result;
}

// NCCL never finalizes a table that has no devices.
nccl::Result openContext(void** context, uint64_t commId) {
  *context = nullptr;
  return enabled() ? abi::openContext(context, commId, -1) : nccl::Result::kSuccess;
}

nccl::Result listen(void* context, int device, void* handle, void** listenComm) {
  const nccl::Result result = abi::listen(context, device, handle, listenComm);
  if (*listenComm != nullptr)
    *listenComm =
        reinterpret_cast<void*>(reinterpret_cast<Ticket>(*listenComm) * kDevicesInListener + device);
  return result;
}

nccl::Result connect(void** handles, int members, int rank, void* listenComm, void** collComm) {
  *collComm = nullptr;
  const nccl::Result result = guarded([&] {
    if (members > collnet::kMaxMembers || rank < 0 || rank >= members) {
      return logged({Blame::kUsage, format("CollNet cannot make node %d of %d; the limit is %d nodes", rank,
                                           members, collnet::kMaxMembers)});
    }
    collnet::JoinRequest request{std::vector<collnet::Address>(members), rank, deviceOf(listenComm),
                                 ticketOf(listenComm)};
    for (int member = 0; member < members; ++member)
      std::memcpy(request.addresses[member].data(), handles[member], nccl::kHandleBytes);
    // A job whose first collective runs here has no other connections for its tuners' quorum to follow.
    if (members > 1) network().introduce(request.listener, handles[(rank + 1) % members]);
    auto membership = collnet::join(network(), request);
    if (membership.ok()) *collComm = new Group(std::move(*membership));
    return logged(membership.status().within(format("CollNet cannot start on node %d of %d", rank, members)));
  });
  if (result != nccl::Result::kSuccess) closeListen(listenComm);  // NCCL does not
  return result;
}

nccl::Result closeListen(void* listenComm) {
  return abi::closeListen(reinterpret_cast<void*>(ticketOf(listenComm)));
}

nccl::Result close(void* collComm) {
  return guarded([&] {
    const auto* group = static_cast<Group*>(collComm);
    if (group != nullptr && !group->inherited()) delete group;
    return Status();
  });
}

nccl::Result reduceSupport(int type, int op, int* supported) {
  *supported = collnet::canReduce(type, op) ? 1 : 0;
  return nccl::Result::kSuccess;
}

nccl::Result regMr(void* collComm, void* data, size_t bytes, int type, void** mhandle) {
  *mhandle = nullptr;
  return withGroup(collComm, [&](Group& group) {
    if (type != nccl::kPtrHost) return logged({Blame::kUsage, "CollNet works on host memory only"});
    auto registration = group.registerMemory({static_cast<std::byte*>(data), bytes});
    if (registration.ok()) *mhandle = new Registration(std::move(*registration));
    return logged(registration.status());
  });
}

nccl::Result deregMr(void* collComm, void* mhandle) {
  return guarded([&] {
    auto* group = static_cast<Group*>(collComm);
    if (mhandle == nullptr || (group != nullptr && group->inherited())) return Status();
    const std::unique_ptr<Registration> registration(static_cast<Registration*>(mhandle));
    if (group != nullptr) group->withdraw(registration.get());
    return Status();
  });
}

nccl::Result iallreduce(void* collComm, void* input, void* output, size_t count, int type, int op,
                        void* inputMhandle, void* outputMhandle, void** request) {
  *request = nullptr;
  return withGroup(collComm, [&](Group& group) {
    auto operation = reductionOf(Collective::kAllReduce, type, op);
    if (operation.ok()) operation->bytes = std::min(count, SIZE_MAX / 8) * bytesOf(operation->type);
    return post(group, operation, operand(input, inputMhandle), operand(output, outputMhandle), request);
  });
}

nccl::Result iallgather(void* collComm, void* input, int partCount, nccl::PartV9 part, size_t bytesPerRank,
                        size_t windowOffset, size_t windowBytes, void* inputMhandle, void** request) {
  *request = nullptr;
  return withGroup(collComm, [&](Group& group) {
    const Operation gathering{Collective::kAllGather};
    return post(group, inWindow(gathering, partCount, part, bytesPerRank, windowOffset, windowBytes),
                operand(input, inputMhandle), operand(part.address, part.mhandle), request);
  });
}

nccl::Result ireducescatter(void* collComm, int partCount, nccl::PartV9 part, void* output,
                            size_t bytesPerRank, size_t windowOffset, size_t windowBytes, int type, int op,
                            void* outputMhandle, void** request) {
  *request = nullptr;
  return withGroup(collComm, [&](Group& group) {
    const auto reduction = reductionOf(Collective::kReduceScatter, type, op);
    return post(group, inWindow(reduction, partCount, part, bytesPerRank, windowOffset, windowBytes),
                operand(part.address, part.mhandle), operand(output, outputMhandle), request);
  });
}

// Host memory needs no flush, which a null request says.
nccl::Result iflush(void* /*collComm*/, void* /*data*/, int /*bytes*/, void* /*mhandle*/, void** request) {
  *request = nullptr;
  return nccl::Result::kSuccess;
}

nccl::Result test(void* request, int* done, int* bytes) {
  *done = 0;
  auto& call = *static_cast<collnet::Call*>(request);
  const auto size = static_cast<int>(call.operation.bytes);
  return withGroup(call.group, [&](Group& group) {
    auto finished = group.test(call);
    if (finished.ok() && *finished) *done = 1;
    if (*done != 0 && bytes != nullptr) *bytes = size;
    return finished.status();
  });
}

}  // namespace braid::abi::coll
