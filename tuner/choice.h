// What a tuner chooses between. The values are NCCL's.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace braid::tuner {

enum class Collective : uint8_t { kBroadcast, kReduce, kAllGather, kReduceScatter, kAllReduce };
enum class Algorithm : uint8_t { kTree, kRing, kCollNetDirect, kCollNetChain, kNvls, kNvlsTree, kPat };
enum class Protocol : uint8_t { kLl, kLl128, kSimple };

constexpr int kCollectives = 5;
constexpr int kAlgorithms = 7;
constexpr int kProtocols = 3;

// As NCCL's log spells them.
constexpr std::array<const char*, kCollectives> kCollectiveNames = {"Broadcast", "Reduce", "AllGather",
                                                                    "ReduceScatter", "AllReduce"};
constexpr std::array<const char*, kAlgorithms> kAlgorithmNames = {
    "Tree", "Ring", "CollNet_Direct", "CollNet_Chain", "NVLS", "NVLS_Tree", "PAT"};
constexpr std::array<const char*, kProtocols> kProtocolNames = {"LL", "LL128", "Simple"};

constexpr const char* nameOf(Collective value) { return kCollectiveNames[static_cast<size_t>(value)]; }
constexpr const char* nameOf(Algorithm value) { return kAlgorithmNames[static_cast<size_t>(value)]; }
constexpr const char* nameOf(Protocol value) { return kProtocolNames[static_cast<size_t>(value)]; }

struct Choice {
  Algorithm algorithm = Algorithm::kRing;
  Protocol protocol = Protocol::kSimple;
  int channels = 0;  // 0 leaves them to NCCL

  bool operator==(const Choice&) const = default;
};

// The place of a pair in NCCL's flat cost table.
constexpr int entryOf(Algorithm algorithm, Protocol protocol) {
  return static_cast<int>(algorithm) * kProtocols + static_cast<int>(protocol);
}
constexpr int entryOf(const Choice& choice) { return entryOf(choice.algorithm, choice.protocol); }

// A set of pairs: bit entryOf(pair) stands for each.
using EntrySet = uint32_t;
constexpr EntrySet kEveryEntry = (1U << (kAlgorithms * kProtocols)) - 1;

constexpr EntrySet everyProtocolOf(Algorithm algorithm) { return 7U << entryOf(algorithm, Protocol::kLl); }
constexpr EntrySet everyAlgorithmWith(Protocol protocol) {
  EntrySet entries = 0;
  for (int algorithm = 0; algorithm < kAlgorithms; ++algorithm)
    entries |= 1U << entryOf(static_cast<Algorithm>(algorithm), protocol);
  return entries;
}

// NCCL checks a tuner's channel count only for these.
constexpr bool takesChannels(Algorithm algorithm) {
  return algorithm == Algorithm::kRing || algorithm == Algorithm::kTree;
}

// Whether NCCL has the algorithm for the collective, on any machine.
constexpr bool implements(Algorithm algorithm, Collective collective) {
  if (algorithm == Algorithm::kRing) return true;
  if (collective == Collective::kAllReduce) return algorithm != Algorithm::kPat;
  if (collective == Collective::kBroadcast || collective == Collective::kReduce) return false;
  return algorithm == Algorithm::kPat || algorithm == Algorithm::kNvls ||
         algorithm == Algorithm::kCollNetDirect;
}

// Whether NCCL has the protocol for the algorithm, on any machine.
constexpr bool implements(Algorithm algorithm, Protocol protocol) {
  return protocol == Protocol::kSimple || algorithm == Algorithm::kRing || algorithm == Algorithm::kTree;
}

}  // namespace braid::tuner
