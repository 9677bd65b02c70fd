// How long a collective takes between nodes. docs/tuner.md gives the reasoning.
#pragma once

#include "tuner/cluster.h"

namespace braid::tuner {

// Part of the digest: raise it with any change that can alter a choice.
constexpr int kModelVersion = 4;

// What most of the time goes to.
enum class Limit : uint8_t { kHops, kNic, kFlow, kWindow, kMessages, kGpuLink };

struct Estimate {
  double us = 0;      // from the start to the last rank's end
  double paceUs = 0;  // for each of many in a row, which is less only where they overlap
  Limit limit = Limit::kHops;
  double hops = 0;       // between nodes, one after the other
  double nodeBytes = 0;  // that the busiest node sends
};

// The pairs that `estimate` knows. To price another algorithm, add it here and there.
EntrySet pricedEntries(const Cluster& cluster, Collective collective);

// For two nodes or more. It uses only arithmetic that rounds alike everywhere, so all ranks get equal bits.
Estimate estimate(const Cluster& cluster, const Call& call, const Choice& choice);

}  // namespace braid::tuner
