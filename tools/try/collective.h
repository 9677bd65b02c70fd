// The collectives, sized and rated as nccl-tests does.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "tools/try/numbers.h"

namespace braid::tools::rig {

enum class Collective { kAllReduce, kAllGather, kReduceScatter, kBroadcast, kReduce, kAllToAll, kSendRecv };

struct CollectiveTraits {
  const char* name;
  const char* ncclTestsName;
  bool reduces;
  bool hasRoot;
  bool hasBlockPerRank;
  bool worksInPlace;
};

inline constexpr std::array<CollectiveTraits, 7> kCollectives{{
    {"all-reduce", "all_reduce_perf", true, false, false, true},
    {"all-gather", "all_gather_perf", false, false, true, true},
    {"reduce-scatter", "reduce_scatter_perf", true, false, true, true},
    {"broadcast", "broadcast_perf", false, true, false, true},
    {"reduce", "reduce_perf", true, true, false, true},
    {"all-to-all", "alltoall_perf", false, false, true, false},
    {"send-recv", "sendrecv_perf", false, false, false, false},
}};

constexpr const CollectiveTraits& traitsOf(Collective collective) {
  return kCollectives[static_cast<size_t>(collective)];
}

enum class Inputs {
  kWholeNumbers,  // Their reduction is exact in any order.
  kRandomFloats,
  kRandomBytes,  // As uint32, whose sums wrap round, and so are exact and as random.
  kTensor,
};

struct Operation {
  Collective collective = Collective::kAllReduce;
  size_t count = 0;  // As NCCL takes it: for one rank's block, where there are blocks.
  int root = 0;
  bool inPlace = false;
  Type type = Type::kFloat;
  Reduction reduction = Reduction::kSum;
  Inputs inputs = Inputs::kWholeNumbers;
  int tensor = 0;  // Which of the user's files, with Inputs::kTensor.

  // Whether the result's bits depend on the order of the reduction.
  bool rounds() const { return inputs == Inputs::kRandomFloats || inputs == Inputs::kTensor; }

  // The largest that fits in `bytes`, but never empty.
  Operation resized(size_t bytes, int ranks) const {
    const size_t blocks = traitsOf(collective).hasBlockPerRank ? ranks : 1;
    Operation sized = *this;
    sized.count = std::max<size_t>(bytes / traitsOf(type).bytes / blocks, 1);
    return sized;
  }
  static Operation ofSize(Collective collective, size_t bytes, int ranks) {
    return Operation{collective}.resized(bytes, ranks);
  }

  static Operation ofRandomBytes(Collective collective) {
    return {.collective = collective, .type = Type::kUint32, .inputs = Inputs::kRandomBytes};
  }

  size_t elements(int ranks) const { return traitsOf(collective).hasBlockPerRank ? count * ranks : count; }
  size_t bytes(int ranks) const { return elements(ranks) * traitsOf(type).bytes; }

  // Bus bandwidth over algorithm bandwidth.
  double busFactor(int ranks) const {
    const double foreignShare = (ranks - 1.0) / ranks;
    if (collective == Collective::kAllReduce) return 2 * foreignShare;
    return traitsOf(collective).hasBlockPerRank ? foreignShare : 1;
  }
};

}  // namespace braid::tools::rig
