// NCCL's profiler plugin. v1 came with NCCL 2.23, v2 with 2.24, v3 with 2.26, v4 with 2.27, v5 with 2.28, v6
// with 2.29 and v7 with 2.31. NCCL owns the descriptions of events, so only what Braid reads is declared.
#pragma once

#include "plugin/abi/nccl_types.h"

namespace braid::nccl {

enum ProfilerEvent : uint16_t {
  kGroupEvent = 1 << 0,  // one launch
  kCollEvent = 1 << 1,
  kP2pEvent = 1 << 2,
  kKernelChannelEvent = 1 << 6,
  kCollApiEvent = 1 << 9,
};
inline constexpr int kKernelChannelStop = 22;

// Up to v3, each event names its communicator. v1 has numbers where later versions have words.
template <class Word>
struct P2pV1 {
  const char* name;
  uint64_t commHash;
  Word func;
  void* buff;
  Word datatype;
  size_t count;
  int peer;
};

struct CollV1 {
  const char* name;
  uint64_t commHash;
  uint64_t seqNumber;
  uint8_t func;
  const void* sendBuff;
  void* recvBuff;
  size_t count;
  int root;
  uint8_t datatype;
  uint32_t op;
  size_t trafficBytes;
  uint8_t nMaxChannels;
  uint8_t nWarps;
  uint8_t algo;
  uint8_t proto;
};

struct CollV2Head {
  const char* name;
  uint64_t commHash;
  uint64_t seqNumber;
  const char* func;
  const void* sendBuff;
  void* recvBuff;
  size_t count;
  int root;
  const char* datatype;
};

struct CollV2 : CollV2Head {
  size_t trafficBytes;
  uint8_t nMaxChannels;
  uint8_t nWarps;
  const char* algo;
  const char* proto;
};

struct CollV3 : CollV2Head {
  uint8_t nMaxChannels;
  uint8_t nWarps;
  const char* algo;
  const char* proto;
};

struct CollV4 {
  uint64_t seqNumber;
  const char* func;
  const void* sendBuff;
  void* recvBuff;
  size_t count;
  int root;
  const char* datatype;
  uint8_t nChannels;
  uint8_t nWarps;
  const char* algo;
  const char* proto;
};

struct P2pV4 {
  const char* func;
  void* buff;
  const char* datatype;
  size_t count;
  int peer;
};

template <class Type, class Coll, class P2p>
struct EventDescription {
  Type type;
  void* parentObj;
  int rank;
  union {
    Coll coll;
    P2p p2p;
    struct {
      uint8_t channelId;
      uint64_t pTimer;  // the GPU's nanoseconds, from v4 on
    } kernelCh;
    struct {
      const char* func;
      size_t count;
      const char* datatype;
      int root;
    } collApi;
  };
};

using EventV1 = EventDescription<uint8_t, CollV1, P2pV1<uint8_t>>;
using EventV2 = EventDescription<uint8_t, CollV2, P2pV1<const char*>>;
using EventV3 = EventDescription<uint8_t, CollV3, P2pV1<const char*>>;
using EventV4 = EventDescription<uint8_t, CollV4, P2pV4>;
using EventV5 = EventDescription<uint64_t, CollV4, P2pV4>;

struct EventState {
  uint64_t pTimer;  // with kKernelChannelStop
};

template <class Init, class Event>
struct Profiler {
  const char* name;
  Init* init;
  Result (*startEvent)(void* context, void** handle, Event* event);
  Result (*stopEvent)(void* handle);
  Result (*recordEventState)(void* handle, int state, EventState* arguments);
  Result (*finalize)(void* context);
};

using ProfilerInitV1 = Result(void** context, int* mask);
using ProfilerInitV4 = Result(void** context, int* mask, const char* commName, uint64_t commHash, int nodes,
                              int ranks, int rank, Logger logger);
using ProfilerInitV5 = Result(void** context, uint64_t commId, int* mask, const char* commName, int nodes,
                              int ranks, int rank, Logger logger);

using ProfilerV1 = Profiler<ProfilerInitV1, EventV1>;
using ProfilerV2 = Profiler<ProfilerInitV1, EventV2>;
using ProfilerV3 = Profiler<ProfilerInitV1, EventV3>;
using ProfilerV4 = Profiler<ProfilerInitV4, EventV4>;
// v6 and v7 add only events and trailing members.
using ProfilerV5 = Profiler<ProfilerInitV5, EventV5>;

}  // namespace braid::nccl
