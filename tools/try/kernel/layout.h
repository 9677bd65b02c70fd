// Where the members that the kernel reads lie in one build of NCCL. Names are NCCL's own.
#pragma once

#include <cstdint>
#include <cstring>

#include "tools/common/nccl_library.h"
#include "tools/try/gpu/device_memory.h"

namespace braid::tools::rig {

// `object` may be a device pointer, and every pointer returned is one that the CPU can use.
struct Field {
  uint32_t bitOffset = 0;
  uint32_t bits = 0;  // Zero if this release lacks the member, which then reads as zero.

  template <class T = char>
  T* in(const void* object) const {
    return reinterpret_cast<T*>(hostView(object) + bitOffset / 8);
  }
  uint64_t of(const void* object) const {
    if (bits == 0) return 0;
    uint64_t word = 0;
    std::memcpy(&word, in(object), (bitOffset % 8 + bits + 7) / 8);
    return word >> bitOffset % 8 & UINT64_MAX >> (64 - bits);
  }
  int intOf(const void* object) const { return static_cast<int>(of(object)); }
  template <class T = char>
  T* target(const void* object) const {
    return hostView<T>(reinterpret_cast<void*>(of(object)));
  }
};

struct KernelLayout {
  struct {
    size_t bytes;
    Field comm, channelMask, workStorageType, workMask, workBuf;
  } args;
  struct {
    size_t bytes;
    Field nextJump, nextExtends, workType, funcId, offsetBase, offsetBitset;
  } batch;
  struct {
    size_t bytes, registeredBytes;
    Field channelLo, channelHi, root, sendbuff, recvbuff, netRegUsed, isOneRPN, redOpArg;
    Field count[3], chunkGrains[3];  // For the first channel, the middle ones and the last.
    Field collNetCount, collNetChunkCount;
  } coll;
  struct P2pSide {
    Field addr, bytes, rank, channels, chunkSize, protoLL, netReg;
  };
  struct {
    size_t bytes;
    Field nP2pChannels, channelBase;
    P2pSide send, recv;
    bool partsAreBitReversed;
  } p2p;
  struct {
    Field rank, nRanks, buffSizes, abortFlag, channels, workConsumed, node, nNodes, collNetDenseToUserRank;
  } comm;
  struct {
    size_t bytes;
    Field peers, ringPrev, ringNext, ringUserRanks, ringIndex, treeUp, treeDown, chainUp, chainDown;
  } channel;
  struct {
    Field out, nHeads, headRank, heads, up, down;
  } direct;  // A channel's collnetDirect.
  struct {
    Field send, recv;
  } peer;
  struct {
    size_t bytes;
    Field buffs, tail, head, connFifo, flags, stepSize, step;
  } conn;
  struct {
    size_t bytes;
    Field mode, offset, size;
  } fifo;
  struct {
    Field workStarted, workCompleted, workCounter, collEnabled, p2pEnabled;
  } profiler;  // From 2.27 on.
  struct {
    int types;
    bool hasPat, hasAllGatherV;
  } functions;
};

// Throws, with the cure, if the library is too old or lacks debug information.
KernelLayout readKernelLayout(const NcclLibrary& library);

}  // namespace braid::tools::rig
