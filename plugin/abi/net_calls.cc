#include "plugin/abi/net_calls.h"

#include "plugin/abi/boundary.h"
#include "plugin/abi/device_list.h"
#include "plugin/abi/env_calls.h"
#include "plugin/abi/loaded_tuner.h"
#include "plugin/abi/net_context.h"
#include "plugin/abi/transports.h"
#include "plugin/abi/tuning.h"
#include "plugin/base/util/text.h"
#include "plugin/core/network.h"

namespace braid::abi {
namespace {

constexpr int kMaxComms = 65536;
constexpr size_t kReportedMessageLimit = size_t{1} << 30;

struct ProcessNetwork : Network {
  // Its own RDMA back ends came with 2.29.7, which shares a table with 2.28.
  ProcessNetwork() : Network(kTransports, netInUse().hasCommIds), quorums(termsOn(devices())) {
    netInUse().quorums = &quorums;
    setTuning(tunerDigest(),
              [this](Fd& socket, const Hello& hello) { return quorums.answer(socket, hello); });
  }

  static quorum::Terms termsOn(const Devices& devices) {
    netInUse().transport = devices.transportName();
    const tuner::Steering& steering = tuning().steering;
    return {steering.digest(), steering.summary(), tcp::Options::from(devices.host().settings)};
  }

  quorum::Quorums quorums;
};

[[gnu::cold, gnu::noinline]] Status usedAfterFork() {
  return logged(
      {Blame::kUsage, "a connection cannot be used after fork; make a new communicator in the child"});
}

inline Status checkOwn(const Connection& connection) {
  return connection.inherited() ? usedAfterFork() : Status();
}

void* asPointer(Ticket ticket) { return reinterpret_cast<void*>(ticket); }
Ticket asTicket(void* pointer) { return reinterpret_cast<Ticket>(pointer); }
Connection* asConnection(void* comm) { return static_cast<Connection*>(comm); }

}  // namespace

Network& network() { return perProcess<ProcessNetwork>(); }

nccl::Result init(nccl::Logger logger) {
  DeviceList::noteInit();
  useLogger(logger);
  return guarded([] {
    logDefaults();
    if (!network().devices().letsNcclFuse()) {
      withdrawNetFusion();
      withdrawCollNetFusion();
    }
    return Status();
  });
}

nccl::Result init(void** context, uint64_t commId, int trafficClass, nccl::Logger logger) {
  netInUse().hasCommIds = true;
  const nccl::Result result = init(logger);
  return result == nccl::Result::kSuccess ? openContext(context, commId, trafficClass) : result;
}

nccl::Result openContext(void** context, uint64_t commId, int trafficClass) {
  return guarded([&] {
    quorum::Quorums& quorums = perProcess<ProcessNetwork>().quorums;
    const quorum::CommunicatorId id = quorums.open(commId);
    const Ticket ticket = network().openContext(
        trafficClass, [&quorums, id](const Route& route) { quorums.addPeer(id, route); });
    *context = perProcess<NetContexts>().add({trafficClass, ticket, id});
    return Status();
  });
}

nccl::Result closeContext(void* context) {
  return guarded([&] {
    if (network().reclaim(NetContext::ticketOf(context)))
      perProcess<ProcessNetwork>().quorums.release(static_cast<NetContext*>(context)->communicator);
    return Status();
  });
}

nccl::Result devices(int* count) { return netDevices.count(count); }

nccl::Result properties(int device, nccl::PropertiesV12* out) {
  DeviceList::noteQuery();
  return guarded([&] {
    // This fails the communicator, also on one node. A failure of NCCL's first query would only make it
    // take another network.
    if (const Status tuner = checkTunerToBeLoaded(); !tuner.ok()) {
      static thread_local bool isFirstQuery = true;
      isFirstQuery = !isFirstQuery;
      if (isFirstQuery) return log::alert(tuner.message()), tuner;
    }
    auto found = network().devices().properties(device);
    BRAID_TRY(logged(found.status()));
    *out = {.name = found->name,
            .pciPath = found->pciPath,
            .guid = found->guid,
            .ptrSupport = nccl::kPtrHost | (found->gpuMemory ? nccl::kPtrCuda : 0) |
                          (found->dmaBuf ? nccl::kPtrDmaBuf : 0),
            .regIsGlobal = 0,
            .forceFlush = 0,
            .speed = found->nics * reportedSpeedMbps(found->speedMbps / found->nics),
            .port = found->port,
            .latency = 0,  // NCCL does not reconcile it between ranks
            .maxComms = kMaxComms,
            .maxRecvs = kMaxBuffersInReceive,
            .netDeviceType = nccl::kNetDeviceHost,
            .netDeviceVersion = 0,
            .vProps = {1, {device}},
            .maxP2pBytes = kReportedMessageLimit,
            .maxCollBytes = kReportedMessageLimit,
            .maxMultiRequestSize = 1,
            .railId = static_cast<int16_t>(found->place.rail),
            .planeId = static_cast<int16_t>(found->place.plane)};
    if (!found->parts.empty()) out->vProps.ndevs = static_cast<int>(found->parts.size());
    std::ranges::copy(found->parts, out->vProps.devs);
    return Status();
  });
}

nccl::Result listen(void* context, int device, void* handle, void** listenComm) {
  *listenComm = nullptr;
  return guarded([&] {
    BRAID_TRY(logged(tuning().status));
    auto listener = network().listen(NetContext::ticketOf(context), device, handle);
    if (listener.ok()) *listenComm = asPointer(*listener);
    return logged(listener.status());
  });
}

nccl::Result connect(void* context, int device, int trafficClass, void* handle, void** sendComm) {
  *sendComm = nullptr;
  return guarded([&] {
    BRAID_TRY(logged(tuning().status));
    auto connection = network().connect(NetContext::ticketOf(context), device, trafficClass, handle);
    if (connection.ok()) *sendComm = static_cast<Connection*>(*connection);
    return logged(connection.status());
  });
}

nccl::Result accept(void* listenComm, void** recvComm) {
  *recvComm = nullptr;
  return guarded([&] {
    auto connection = network().accept(asTicket(listenComm));
    if (connection.ok()) *recvComm = static_cast<Connection*>(*connection);
    return logged(connection.status());
  });
}

nccl::Result closeListen(void* listenComm) {
  return guarded([&] {
    network().closeListener(asTicket(listenComm));
    return Status();
  });
}

nccl::Result close(void* comm) {
  return guarded([&] {
    if (comm != nullptr && !asConnection(comm)->inherited()) network().close(asConnection(comm));
    return Status();
  });
}

nccl::Result regMr(void* comm, void* data, size_t bytes, int type, void** mhandle) {
  return regMrDmaBuf(comm, data, bytes, type, 0, -1, mhandle);
}

nccl::Result regMrDmaBuf(void* comm, void* data, size_t bytes, int type, uint64_t offset, int fd,
                         void** mhandle) {
  *mhandle = nullptr;
  return guarded([&] {
    BRAID_TRY(checkOwn(*asConnection(comm)));
    const MemoryKind kind = type == nccl::kPtrHost ? MemoryKind::kHost : MemoryKind::kGpu;
    auto memory =
        asConnection(comm)->registerMemory({static_cast<std::byte*>(data), bytes, kind, fd, offset});
    if (memory.ok()) *mhandle = *memory;
    return logged(memory.status());
  });
}

nccl::Result deregMr(void* comm, void* mhandle) {
  return guarded([&] {
    if (mhandle != nullptr && comm != nullptr && !asConnection(comm)->inherited())
      asConnection(comm)->withdraw(static_cast<Registration*>(mhandle));
    return Status();
  });
}

nccl::Result isend(void* sendComm, void* data, size_t bytes, int tag, void* mhandle, void** request) {
  *request = nullptr;
  return guarded([&] {
    auto& connection = static_cast<SendConnection&>(*asConnection(sendComm));
    BRAID_TRY(checkOwn(connection));
    auto posted =
        connection.send(static_cast<std::byte*>(data), bytes, tag, static_cast<Registration*>(mhandle));
    if (posted.ok()) *request = *posted;
    return posted.status();
  });
}

template <class Size>
nccl::Result irecv(void* recvComm, int n, void** data, Size* sizes, int* tags, void** mhandles,
                   void** request) {
  *request = nullptr;
  return guarded([&] {
    auto& connection = static_cast<RecvConnection&>(*asConnection(recvComm));
    BRAID_TRY(checkOwn(connection));
    if constexpr (std::is_same_v<Size, int>) BRAID_TRY(checkTunerWasLoaded());
    std::array<RecvBuffer, kMaxBuffersInReceive> buffers;
    if (n < 1 || n > static_cast<int>(buffers.size())) {
      return logged({Blame::kUsage, format("a receive of %d buffers; the limit is %zu", n, buffers.size())});
    }
    for (int i = 0; i < n; ++i) {
      buffers[i] = {static_cast<std::byte*>(data[i]), static_cast<size_t>(std::max<Size>(sizes[i], 0)),
                    tags[i], mhandles == nullptr ? nullptr : static_cast<Registration*>(mhandles[i])};
    }
    auto posted = connection.receive(std::span(buffers).first(n));
    if (posted.ok()) *request = *posted;
    return posted.status();
  });
}
template nccl::Result irecv(void*, int, void**, int*, int*, void**, void**);
template nccl::Result irecv(void*, int, void**, size_t*, int*, void**, void**);

// One flush covers all buffers. A null request says that it has finished.
nccl::Result iflush(void* recvComm, int n, void** data, int* sizes, void** mhandles, void** request) {
  *request = nullptr;
  return guarded([&] {
    BRAID_TRY(checkOwn(*asConnection(recvComm)));
    for (int i = 0; mhandles != nullptr && i < n; ++i) {
      const auto* memory = static_cast<const Registration*>(mhandles[i]);
      if (sizes[i] <= 0 || memory == nullptr || !memory->onGpu()) continue;
      auto started = static_cast<RecvConnection*>(asConnection(recvComm))
                         ->flush(*memory, static_cast<std::byte*>(data[i]));
      if (started.ok()) *request = *started;
      return logged(started.status());
    }
    return Status();
  });
}

nccl::Result test(void* request, int* done, int* sizes) {
  *done = 0;
  return guarded([&] {
    Request& open = *static_cast<Request*>(request);
    BRAID_TRY(checkOwn(*open.owner));
    auto finished = open.owner->test(open, sizes);
    if (finished.ok() && *finished) *done = 1;
    return finished.status();
  });
}

}  // namespace braid::abi
