// How NCCL cuts a collective into channels, chunks and messages, with its default buffer sizes. It is inline
// because getCollInfo goes through it a dozen times.
#pragma once

#include <algorithm>
#include <bit>

#include "tuner/kernel_times.h"

namespace braid::tuner {

// The slots of a connection's buffer: so many messages can be in flight.
constexpr int kSlots = 8;
constexpr double kSimpleSlotBytes = 512 << 10;
constexpr ByProtocol kSlotPayload = {32 << 10, 576'000, kSimpleSlotBytes};

// How many pieces of at most `limit` the bytes make; at least one.
inline double piecesOf(double bytes, double limit) {
  if (bytes <= limit) return 1;
  const double pieces = bytes / limit;
  const auto whole = static_cast<double>(static_cast<int64_t>(pieces));
  return whole < pieces ? whole + 1 : whole;
}

// A payload with its protocol's flags and padding.
inline double wireBytes(Protocol protocol, double payload) {
  if (protocol == Protocol::kLl128) return piecesOf(payload, 1920) * 2048;
  return protocol == Protocol::kLl ? 2 * payload : payload;
}

// The most channels that NCCL gives a collective of this size, if the communicator has them.
inline int usefulChannels(Collective collective, double bytes, Protocol protocol) {
  constexpr double kMinTraffic = 16 << 10;
  const double traffic =
      bytes * (collective == Collective::kAllReduce ? 2 : 1) * forProtocol({4, 1, 1}, protocol);
  return static_cast<int>(std::min<double>(piecesOf(traffic, kMinTraffic), kMaxChannels));
}

inline int usedChannels(const Cluster& cluster, Collective collective, double bytes, const Choice& choice) {
  constexpr double kRateOfFewThreads = 12'000;
  double wanted = choice.channels;
  if (choice.channels == 0) {
    // Left to itself, NCCL gives each thread of a channel a least amount of work.
    const bool ring = choice.algorithm == Algorithm::kRing;
    const bool fewThreads = ring && cluster.rings * cluster.ringRate <= kRateOfFewThreads;
    const ByProtocol minimum = {4096.0 * (ring ? cluster.ranks : 1), 5120, fewThreads ? 16384.0 : 32768.0};
    wanted = choice.algorithm == Algorithm::kPat ? cluster.channels
                                                 : bytes / forProtocol(minimum, choice.protocol);
  }
  const int maximum = std::min(cluster.channels, usefulChannels(collective, bytes, choice.protocol));
  return static_cast<int>(std::clamp<double>(wanted, 1, maximum));
}

inline double ll128TreeChunk(const Cluster& cluster, double channelBytes) {
  const double steps = std::bit_width(static_cast<unsigned>(cluster.nodes)) + 0.1 * cluster.ranksPerNode;
  const double bytesPerStep = channelBytes * cluster.ranksPerNode / steps;
  double chunk = forProtocol(kSlotPayload, Protocol::kLl128);
  while (chunk > 128 << 10 && bytesPerStep < 64 * chunk) chunk /= 2;
  while (chunk > 32 << 10 && bytesPerStep < 16 * chunk) chunk /= 2;
  return chunk;
}

inline double patChunk(Collective collective, double channelBytes) {
  const double wanted = channelBytes / (collective == Collective::kAllGather ? 32 : 16);
  double chunk = kSimpleSlotBytes;
  while (chunk > 64 << 10 && chunk > wanted) chunk /= 2;
  return chunk;
}

// Simple passes 512 KiB at a time along a tree or a chain, so a collective of a few MiB uses one link at a
// time. This is the smaller chunk that Braid asks for, or 0 where NCCL's is right.
inline double shorterChunk(const Cluster& cluster, Collective collective, double channelBytes,
                           const Choice& choice) {
  constexpr double kMinChunkBytes = 64 << 10;
  constexpr double kMinChunkUs = 8;      // twice what a kernel spends on a step
  constexpr double kChunksPerLink = 16;  // filling the pipeline then takes a small part of the time
  const bool tree = choice.algorithm == Algorithm::kTree;
  const bool chain = choice.algorithm == Algorithm::kRing && hasRoot(collective);
  if (!cluster.setsChunks || choice.protocol != Protocol::kSimple || !(tree || chain)) return 0;
  // The slots must still cover two round trips, and a chunk must outlast the work of sending it.
  const double channelRate = cluster.nicRate * cluster.nics / cluster.channels;
  const double minUs = std::max({4 * cluster.latencyUs / kSlots, 4 * cluster.messageUs, kMinChunkUs});
  const double minimum = std::max(kMinChunkBytes, channelRate * minUs);
  const double links =
      tree ? 2.0 * std::bit_width(static_cast<unsigned>(cluster.nodes - 1)) : cluster.nodes - 1;
  double chunk = kSimpleSlotBytes;
  while (chunk / 2 >= minimum && channelBytes < kChunksPerLink * (links - 1) * chunk) chunk /= 2;
  return chunk < kSimpleSlotBytes ? chunk : 0;
}

// The most payload that one channel moves in one step. `channelBytes` is its share of the collective.
inline double chunkLimit(const Cluster& cluster, Collective collective, double channelBytes,
                         const Choice& choice) {
  if (choice.algorithm == Algorithm::kPat) return patChunk(collective, channelBytes);
  if (choice.algorithm == Algorithm::kTree && choice.protocol == Protocol::kLl128)
    return ll128TreeChunk(cluster, channelBytes);
  if (const double chunk = shorterChunk(cluster, collective, channelBytes, choice); chunk != 0) return chunk;
  const bool fourSlots =
      choice.algorithm == Algorithm::kRing && choice.protocol == Protocol::kSimple && !hasRoot(collective);
  return forProtocol(kSlotPayload, choice.protocol) * (fourSlots ? 4 : 1);
}

}  // namespace braid::tuner
