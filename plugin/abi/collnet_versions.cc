// The exported CollNet tables. Each adapter only drops or converts the arguments in which versions differ.
#include "plugin/abi/collnet_calls.h"
#include "plugin/abi/device_list.h"
#include "plugin/abi/net_calls.h"
#include "plugin/abi/properties_as.h"

namespace braid::abi::coll {
namespace {

// The net's devices, except that the CPU does the arithmetic and so cannot take GPU memory.
template <class Properties>
nccl::Result hostOnlyProperties(int device, Properties* out) {
  const nccl::Result result = propertiesAs(device, out);
  if (result == nccl::Result::kSuccess) out->ptrSupport = nccl::kPtrHost;
  return result;
}

template <class Size>
nccl::PartV9 firstOf(const nccl::Part<Size>* parts, int count) {
  return count < 1 ? nccl::PartV9{} : nccl::PartV9{parts->mhandle, parts->address, parts->size};
}

// Overloads: the type of each table's slot picks one.
struct Adapt {
  static nccl::Result init(nccl::Logger logger) { return abi::init(logger); }
  static nccl::Result init(void** context, uint64_t commId, nccl::Logger logger) {
    const nccl::Result result = abi::init(logger);
    return result == nccl::Result::kSuccess ? coll::openContext(context, commId) : result;
  }

  static nccl::Result listen(int device, void* handle, void** comm) {
    return coll::listen(nullptr, device, handle, comm);
  }
  static nccl::Result listen(void* context, int device, void* handle, void** comm) {
    return coll::listen(context, device, handle, comm);
  }

  template <class Size>
  static nccl::Result regMr(void* comm, void* data, Size bytes, int type, void** mhandle) {
    return coll::regMr(comm, data, bytes, type, mhandle);
  }

  template <class Count>
  static nccl::Result iallreduce(void* comm, void* input, void* output, Count count, int type, int op,
                                 void* inputMhandle, void* outputMhandle, void** request) {
    return coll::iallreduce(comm, input, output, count, type, op, inputMhandle, outputMhandle, request);
  }

  template <class Size>
  static nccl::Result iallgather(void* comm, void* input, int count, nccl::Part<Size>* parts,
                                 size_t bytesPerRank, size_t offset, size_t bytes, void* mhandle,
                                 void** request) {
    return coll::iallgather(comm, input, count, firstOf(parts, count), bytesPerRank, offset, bytes, mhandle,
                            request);
  }

  template <class Size>
  static nccl::Result ireducescatter(void* comm, int count, nccl::Part<Size>* parts, void* output,
                                     size_t bytesPerRank, size_t offset, size_t bytes, int type, int op,
                                     void* mhandle, void** request) {
    return coll::ireducescatter(comm, count, firstOf(parts, count), output, bytesPerRank, offset, bytes, type,
                                op, mhandle, request);
  }
};

// Slots that are not named here may be null.
template <class Table>
constexpr Table makeTable() {
  Table table{};
  table.name = "Braid";
  table.init = Adapt::init;
  table.devices = devices;
  table.getProperties = hostOnlyProperties;
  table.listen = Adapt::listen;
  table.connect = connect;
  table.reduceSupport = reduceSupport;
  table.regMr = Adapt::regMr;
  table.deregMr = deregMr;
  table.iallreduce = Adapt::iallreduce;
  table.iflush = iflush;
  table.test = test;
  table.closeColl = close;
  table.closeListen = closeListen;
  if constexpr (requires { table.iallgather; }) {
    table.iallgather = Adapt::iallgather;
    table.ireducescatter = Adapt::ireducescatter;
  }
  if constexpr (requires { table.makeVDevice; }) table.makeVDevice = fuseIn<collNetDevices>;
  if constexpr (requires { table.finalize; }) table.finalize = closeContext;
  return table;
}

}  // namespace

extern "C" {
[[gnu::visibility("default")]] constinit auto ncclCollNetPlugin_v6 = makeTable<nccl::CollNetV6>();
[[gnu::visibility("default")]] constinit auto ncclCollNetPlugin_v7 = makeTable<nccl::CollNetV7>();
[[gnu::visibility("default")]] constinit auto ncclCollNetPlugin_v8 = makeTable<nccl::CollNetV8>();
[[gnu::visibility("default")]] constinit auto ncclCollNetPlugin_v9 = makeTable<nccl::CollNetV9>();
[[gnu::visibility("default")]] constinit auto ncclCollNetPlugin_v10 = makeTable<nccl::CollNetV10>();
[[gnu::visibility("default")]] constinit auto ncclCollNetPlugin_v11 = makeTable<nccl::CollNetV11>();
[[gnu::visibility("default")]] constinit auto ncclCollNetPlugin_v12 = makeTable<nccl::CollNetV12>();
}

}  // namespace braid::abi::coll

void braid::abi::withdrawCollNetFusion() {
  coll::ncclCollNetPlugin_v9.makeVDevice = nullptr;
  coll::ncclCollNetPlugin_v10.makeVDevice = nullptr;
  coll::ncclCollNetPlugin_v11.makeVDevice = nullptr;
  coll::ncclCollNetPlugin_v12.makeVDevice = nullptr;
}
