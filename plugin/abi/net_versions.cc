// The exported net tables. Each adapter only drops or converts the arguments in which versions differ.
#include <type_traits>

#include "plugin/abi/default_name.h"
#include "plugin/abi/device_list.h"
#include "plugin/abi/net_calls.h"
#include "plugin/abi/net_tables.h"
#include "plugin/abi/properties_as.h"

namespace braid::abi {
namespace {

using nccl::CommConfig;
using nccl::DeviceHandle;
using nccl::Logger;
using nccl::ProfilerCallback;
using nccl::Result;

int trafficClassOf(const CommConfig* config) { return config == nullptr ? -1 : config->trafficClass; }

// Overloads: the type of each table's slot picks one.
struct Adapt {
  static Result init(Logger logger) { return abi::init(logger); }
  static Result init(Logger logger, ProfilerCallback) { return abi::init(logger); }
  static Result init(void** context, uint64_t commId, CommConfig* config, Logger logger, ProfilerCallback) {
    return abi::init(context, commId, trafficClassOf(config), logger);
  }

  static Result listen(int device, void* handle, void** comm) {
    return abi::listen(nullptr, device, handle, comm);
  }
  static Result listen(void* context, int device, void* handle, void** comm) {
    return abi::listen(context, device, handle, comm);
  }

  static Result connect(int device, void* handle, void** comm) {
    return abi::connect(nullptr, device, -1, handle, comm);
  }
  static Result connect(int device, void* handle, void** comm, DeviceHandle**) {
    return connect(device, handle, comm);
  }
  static Result connect(int device, CommConfig* config, void* handle, void** comm, DeviceHandle**) {
    return abi::connect(nullptr, device, trafficClassOf(config), handle, comm);
  }
  static Result connect(void* context, int device, void* handle, void** comm, DeviceHandle**) {
    return abi::connect(context, device, -1, handle, comm);
  }

  static Result accept(void* listener, void** comm) { return abi::accept(listener, comm); }
  static Result accept(void* listener, void** comm, DeviceHandle**) { return abi::accept(listener, comm); }

  template <class Size>
  static Result regMr(void* comm, void* data, Size bytes, int type, void** mhandle) {
    return abi::regMr(comm, data, bytes, type, mhandle);
  }

  template <class Size>
  static Result isend(void* comm, void* data, Size bytes, int tag, void* mhandle, void** request) {
    return abi::isend(comm, data, bytes, tag, mhandle, request);
  }
  static Result isend(void* comm, void* data, size_t bytes, int tag, void* mhandle, void*, void** request) {
    return abi::isend(comm, data, bytes, tag, mhandle, request);
  }

  template <class Size>
  static Result irecv(void* comm, int n, void** data, Size* sizes, int* tags, void** mhandles,
                      void** request) {
    return abi::irecv(comm, n, data, sizes, tags, mhandles, request);
  }
  static Result irecv(void* comm, int n, void** data, size_t* sizes, int* tags, void** mhandles, void**,
                      void** request) {
    return abi::irecv(comm, n, data, sizes, tags, mhandles, request);
  }
};

// NCCL 2.28 and 2.29, which use v11, need the default name kept.
Result initV11(void** context, uint64_t commId, CommConfig* config, Logger logger,
               ProfilerCallback profiler) {
  const Result result = Adapt::init(context, commId, config, logger, profiler);
  answerToDefaultName();
  return result;
}

// Slots that are not named here may be null.
template <class Table>
constexpr Table makeTable() {
  Table table{};
  table.name = "Braid";
  table.init = Adapt::init;
  table.devices = devices;
  table.getProperties = propertiesAs;
  table.listen = Adapt::listen;
  table.connect = Adapt::connect;
  table.accept = Adapt::accept;
  table.regMr = Adapt::regMr;
  table.regMrDmaBuf = regMrDmaBuf;
  table.deregMr = deregMr;
  table.isend = Adapt::isend;
  table.irecv = Adapt::irecv;
  table.iflush = iflush;
  table.test = test;
  table.closeSend = close;
  table.closeRecv = close;
  table.closeListen = closeListen;
  if constexpr (requires { table.makeVDevice; }) table.makeVDevice = fuseIn<netDevices>;
  if constexpr (requires { table.finalize; }) table.finalize = closeContext;
  if constexpr (std::is_same_v<Table, nccl::NetV11>) table.init = initV11;
  return table;
}

}  // namespace

extern "C" {
[[gnu::visibility("default")]] constinit nccl::NetV6 ncclNetPlugin_v6 = makeTable<nccl::NetV6>();
[[gnu::visibility("default")]] constinit nccl::NetV7 ncclNetPlugin_v7 = makeTable<nccl::NetV7>();
[[gnu::visibility("default")]] constinit nccl::NetV8 ncclNetPlugin_v8 = makeTable<nccl::NetV8>();
[[gnu::visibility("default")]] constinit nccl::NetV9 ncclNetPlugin_v9 = makeTable<nccl::NetV9>();
[[gnu::visibility("default")]] constinit nccl::NetV10 ncclNetPlugin_v10 = makeTable<nccl::NetV10>();
[[gnu::visibility("default")]] constinit nccl::NetV11 ncclNetPlugin_v11 = makeTable<nccl::NetV11>();
[[gnu::visibility("default")]] constinit nccl::NetV12 ncclNetPlugin_v12 = makeTable<nccl::NetV12>();
}

void withdrawNetFusion() {
  ncclNetPlugin_v9.makeVDevice = nullptr;
  ncclNetPlugin_v10.makeVDevice = nullptr;
  ncclNetPlugin_v11.makeVDevice = nullptr;
  ncclNetPlugin_v12.makeVDevice = nullptr;
}

}  // namespace braid::abi
