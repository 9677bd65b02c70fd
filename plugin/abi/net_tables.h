// The function tables of ncclNet v6 to v12.
#pragma once

#include "plugin/abi/net_properties.h"

namespace braid::nccl {

struct CommConfig {
  int trafficClass;
};
struct DeviceHandle;
struct NetAttributes;

// Each signature is named after the version that introduced it.
using InitV6 = Result(Logger);
using InitV10 = Result(Logger, ProfilerCallback);
using InitV11 = Result(void** context, uint64_t commId, CommConfig*, Logger, ProfilerCallback);
using ListenV6 = Result(int device, void* handle, void** listenComm);
using ListenV11 = Result(void* context, int device, void* handle, void** listenComm);
using ConnectV6 = Result(int device, void* handle, void** sendComm);
using ConnectV7 = Result(int device, void* handle, void** sendComm, DeviceHandle**);
using ConnectV10 = Result(int device, CommConfig*, void* handle, void** sendComm, DeviceHandle**);
using ConnectV11 = Result(void* context, int device, void* handle, void** sendComm, DeviceHandle**);
using AcceptV6 = Result(void* listenComm, void** recvComm);
using AcceptV7 = Result(void* listenComm, void** recvComm, DeviceHandle**);
using RegMrV6 = Result(void* comm, void* data, int bytes, int type, void** mhandle);
using RegMrV8 = Result(void* comm, void* data, size_t bytes, int type, void** mhandle);
using IsendV6 = Result(void* sendComm, void* data, int bytes, int tag, void* mhandle, void** request);
using IsendV9 = Result(void* sendComm, void* data, size_t bytes, int tag, void* mhandle, void** request);
using IsendV10 = Result(void* sendComm, void* data, size_t bytes, int tag, void* mhandle, void* phandle,
                        void** request);
using IrecvV6 = Result(void* recvComm, int n, void** data, int* sizes, int* tags, void** mhandles,
                       void** request);
using IrecvV9 = Result(void* recvComm, int n, void** data, size_t* sizes, int* tags, void** mhandles,
                       void** request);
using IrecvV10 = Result(void* recvComm, int n, void** data, size_t* sizes, int* tags, void** mhandles,
                        void** phandles, void** request);

// The slots that every version has, in the same order.
template <class Properties, class Init, class Listen, class Connect, class Accept, class RegMr, class Isend,
          class Irecv>
struct NetCommon {
  const char* name;
  Init* init;
  Result (*devices)(int* count);
  Result (*getProperties)(int device, Properties*);
  Listen* listen;
  Connect* connect;
  Accept* accept;
  RegMr* regMr;
  Result (*regMrDmaBuf)(void* comm, void* data, size_t bytes, int type, uint64_t offset, int fd,
                        void** mhandle);
  Result (*deregMr)(void* comm, void* mhandle);
  Isend* isend;
  Irecv* irecv;
  Result (*iflush)(void* recvComm, int n, void** data, int* sizes, void** mhandles, void** request);
  Result (*test)(void* request, int* done, int* sizes);
  Result (*closeSend)(void* sendComm);
  Result (*closeRecv)(void* recvComm);
  Result (*closeListen)(void* listenComm);
};

// Slots that later versions append.
struct OffloadSlots {
  Result (*getDeviceMr)(void* comm, void* mhandle, void** deviceMhandle);
  Result (*irecvConsumed)(void* recvComm, int n, void* request);
};
template <int kMaxMembers>
struct FusionSlots {
  Result (*makeVDevice)(int* device, VirtualDevice<kMaxMembers>*);
};
struct ContextSlots {
  Result (*finalize)(void* context);
  Result (*setNetAttr)(void* context, NetAttributes*);
};

struct NetV6 : NetCommon<PropertiesV6, InitV6, ListenV6, ConnectV6, AcceptV6, RegMrV6, IsendV6, IrecvV6> {};
struct NetV7 : NetCommon<PropertiesV7, InitV6, ListenV6, ConnectV7, AcceptV7, RegMrV6, IsendV6, IrecvV6>,
               OffloadSlots {};
struct NetV8 : NetCommon<PropertiesV8, InitV6, ListenV6, ConnectV7, AcceptV7, RegMrV8, IsendV6, IrecvV6>,
               OffloadSlots {};
struct NetV9 : NetCommon<PropertiesV9, InitV6, ListenV6, ConnectV7, AcceptV7, RegMrV8, IsendV9, IrecvV9>,
               OffloadSlots,
               FusionSlots<4> {};
struct NetV10
    : NetCommon<PropertiesV10, InitV10, ListenV6, ConnectV10, AcceptV7, RegMrV8, IsendV10, IrecvV10>,
      OffloadSlots,
      FusionSlots<4> {};
struct NetV11
    : NetCommon<PropertiesV11, InitV11, ListenV11, ConnectV11, AcceptV7, RegMrV8, IsendV10, IrecvV10>,
      OffloadSlots,
      FusionSlots<4>,
      ContextSlots {};
struct NetV12
    : NetCommon<PropertiesV12, InitV11, ListenV11, ConnectV11, AcceptV7, RegMrV8, IsendV10, IrecvV10>,
      OffloadSlots,
      FusionSlots<8>,
      ContextSlots {};

}  // namespace braid::nccl
