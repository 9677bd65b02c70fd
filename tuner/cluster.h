// One communicator on nodes of one profile, in the units of the cost model: bytes and microseconds.
#pragma once

#include "tuner/choice.h"
#include "tuner/profile.h"

namespace braid::tuner {

// What NCCL asks about: one collective, or a group of like ones.
struct Call {
  Collective collective = Collective::kAllReduce;
  uint64_t bytes = 0;  // of all ranks for AllGather and ReduceScatter, and of the whole group
  int pipeOps = 1;     // how many run one after the other on a channel
};

constexpr bool hasRoot(Collective collective) {
  return collective == Collective::kBroadcast || collective == Collective::kReduce;
}

constexpr int kMaxChannels = 32;

struct Cluster {
  // Each node has a rank or more.
  Cluster(const Profile& profile, int nodeCount, int rankCount);

  int nodes;
  int ranks;
  int ranksPerNode;  // rounded up
  int computeCapability;
  bool nvlink;
  bool rdma;
  bool gpuDirect;  // presumed of RoCE and InfiniBand

  int nics;         // those that this communicator's GPUs use, and share
  double nicRate;   // this communicator's share of one
  double flowRate;  // of one connection
  double gpuLinkRate;
  double latencyUs;
  double messageUs;

  // NCCL does not tell a tuner its channels, so these follow its search. It doubles the rings that it
  // finds, and the copies run the second of its two trees. With CollNet and several ranks on a node, a third
  // set runs the first.
  int rings = 1;
  double ringRate = 0;
  int channels = 2;

  bool setsChunks = false;  // only tuner v6 can
  bool collNet = false;     // Braid's own
  int reducers = 0;
};

}  // namespace braid::tuner
