#include "tuner/cost_model.h"

#include <algorithm>
#include <bit>

#include "tuner/collnet_cost.h"
#include "tuner/cost_table.h"
#include "tuner/cutting.h"
#include "tuner/kernel_times.h"

namespace braid::tuner {
namespace {

// TCP copies a message up to this size and frees its slot at once. Any other waits for the receiver.
constexpr double copiedBytes(double latencyUs) {
  return latencyUs < 250 ? 64 << 10 : latencyUs < 5000 ? 256 << 10 : 2 << 20;
}
// With segmentation and receive offload, TCP delivers up to this much at once.
constexpr double kTcpBurstBytes = 64 << 10;
constexpr double kMinSliceBytes = 32 << 10;
// Large messages wait for their receivers, so the two trees drift out of step and get in each other's way.
constexpr double kTwoTreesPenalty = 1.3;
// PAT changes peers in every step, and its steps do not overlap.
constexpr double kPatPenalty = 1.1;
// What one channel's threads can copy and sum, in payload bytes each microsecond, and what all channels
// together reach with LL between nodes. They follow the ceilings of NCCL's own model.
constexpr ByProtocol kChannelRate = {3'500, 20'000, 20'000};
constexpr double kLlRate = 20'400;

struct Cost {
  double us;
  Limit limit;
};

Cost slowerOf(const Cost& first, const Cost& second) { return second.us > first.us ? second : first; }

// One collective with one choice. Each algorithm is a path that the first chunk walks hop by hop, and a
// number of rounds, in each of which every channel moves one chunk through the busiest node.
class Run {
 public:
  Run(const Cluster& cluster, Collective collective, double bytes, const Choice& choice)
      : cluster_(cluster),
        collective_(collective),
        choice_(choice),
        channels_(usedChannels(cluster, collective, bytes, choice)),
        share_(bytes / channels_),
        chunkLimit_(chunkLimit(cluster, collective, share_, choice)),
        hopUs_(cluster.latencyUs +
               (cluster.gpuDirect ? proxyHopUs(cluster, choice) : stagedHopUs(cluster, choice))) {}

  // Every rank passes a chunk on in each step, and a chunk must arrive before the next step can use it.
  Estimate ring() const {
    const double steps = (cluster_.ranks - 1) * (collective_ == Collective::kAllReduce ? 2 : 1);
    const double loops = piecesOf(share_ / cluster_.ranks, chunkLimit_);
    const double chunk = share_ / cluster_.ranks / loops;
    // Simple sends a chunk as two slices of two slots each, even if the second is empty.
    const bool sliced = choice_.protocol == Protocol::kSimple;
    const double slice = sliced ? std::min(chunk, std::max(chunk / 2, kMinSliceBytes)) : chunk;
    const double hops = steps * cluster_.nodes / cluster_.ranks;
    const Cost round = slowerOf(roundCost(chunk, channels_, channels_, sliced ? 2 : 1),
                                windowCost(slice, sliced ? kSlots / 4 : kSlots));
    // The chunks of a node's GPUs leave it one behind the other.
    const double lead = leadOf(slice, chunk * cluster_.ranksPerNode);
    const Cost crossing = roundCost(lead, channels_, channels_);
    const double pathUs = hops * (hopUs_ + crossing.us) + (steps - hops) * localUs(slice);
    const Cost walked = {
        loops * pathUs + (chunk > lead ? roundCost(chunk - lead, channels_, channels_).us : 0),
        hopUs_ > crossing.us ? Limit::kHops : crossing.limit};
    const Cost streamed = {loops * steps * round.us + hopUs_, round.limit};
    return finish(slowerOf(walked, streamed), slice, loops * hops, loops * steps * channels_ * wire(chunk));
  }

  // Up and down a binary tree of nodes. The second half of the channels runs a second tree, whose inner
  // nodes are the leaves of the first.
  Estimate tree() const {
    const double chunk = std::min(share_, chunkLimit_);
    const int depth = levels();
    const int first = std::min(channels_, cluster_.rings) + std::max(channels_ - 2 * cluster_.rings, 0);
    // Two children take turns on their parent's NIC at every level but the top.
    const int turns = 2 * std::min(2 * depth - 1, cluster_.nodes - 1);
    const int load = std::min(cluster_.nodes - 1, 3) * first + channels_ - first;
    const double lead = leadOf(chunk, share_);
    Cost crossing = roundCost(lead, first, first);
    if (channels_ > first && isLarge(chunk)) crossing.us *= kTwoTreesPenalty;
    const Cost upAndDown = {2 * gpuUs(chunk, channels_), Limit::kGpuLink};
    const Cost round =
        slowerOf(slowerOf(roundCost(chunk, load, channels_), upAndDown), windowCost(chunk, kSlots));
    const double hopsUs = 2 * (depth * hopUs_ + (cluster_.ranksPerNode - 1) * localUs(chunk));
    const double rounds = share_ > chunk ? share_ / chunk : 1;
    const double transferUs =
        std::max(turns * crossing.us + roundsAfter(lead, chunk) * round.us, rounds * round.us);
    const Limit limit = rounds > 1 ? round.limit : crossing.limit;
    return finish({hopsUs + transferUs, hopsUs > transferUs ? Limit::kHops : limit}, chunk, 2 * depth,
                  rounds * load * wire(chunk));
  }

  // Broadcast and Reduce: a pipeline along the ring. The next one can start before this one has ended.
  Estimate chain() const {
    const double chunk = std::min(share_, chunkLimit_);
    const double rounds = share_ > chunk ? share_ / chunk : 1;
    const double hops = cluster_.nodes - 1;
    const double lead = leadOf(chunk, share_);
    const Cost crossing = roundCost(lead, channels_, channels_);
    const Cost round = slowerOf(roundCost(chunk, channels_, channels_), windowCost(chunk, kSlots));
    const double hopsUs = hops * hopUs_ + (cluster_.ranks - cluster_.nodes) * localUs(chunk);
    const double transferUs = hops * crossing.us + roundsAfter(lead, chunk) * round.us;
    Estimate result = finish({hopsUs + transferUs, hopsUs > transferUs ? Limit::kHops : round.limit}, chunk,
                             hops, rounds * channels_ * wire(chunk));
    result.paceUs = launchUs(choice_) + rounds * round.us;
    return result;
  }

  // Each rank doubles what it has in every step, for one chunk of each rank's block at a time. A step that
  // overfills the buffer is taken in parts.
  Estimate pat() const {
    const double block = share_ / cluster_.ranks;
    const double loops = piecesOf(block, chunkLimit_);
    const double chunk = block / loops;
    const double others = cluster_.ranks - 1;
    const double chunksInSlot = std::max(kSimpleSlotBytes / std::max(block, 1.0), 1.0);
    const double hops = loops * (levels() - 1 + piecesOf(others, 2 * kSlots * chunksInSlot));
    const double messages = levels() - 1 + piecesOf(others, chunksInSlot);
    Cost round = roundCost(others * chunk, channels_, channels_, messages);
    round.us *= kPatPenalty;
    const double hopsUs = hops * hopUs_ + cluster_.ranks * kPatUsPerRank;
    return finish({hopsUs + loops * round.us, hopsUs > loops * round.us ? Limit::kHops : round.limit}, chunk,
                  hops, loops * others * channels_ * chunk);
  }

 private:
  double wire(double payload) const { return wireBytes(choice_.protocol, payload); }
  int levels() const { return static_cast<int>(std::bit_width(static_cast<unsigned>(cluster_.nodes - 1))); }
  bool isLarge(double payload) const { return wire(payload) > copiedBytes(cluster_.latencyUs); }
  bool held(double payload) const { return cluster_.rdma || isLarge(payload); }

  // What has crossed a link by the time that the first `message` of a `stream` can be passed on.
  double leadOf(double message, double stream) const {
    if (cluster_.rdma) return message;
    return std::min(stream, message + kTcpBurstBytes / forProtocol({2, 1, 1}, choice_.protocol));
  }
  double roundsAfter(double lead, double chunk) const { return share_ > lead ? (share_ - lead) / chunk : 0; }

  double gpuUs(double payload, int channels) const {
    const double linkUs = cluster_.ranksPerNode > 1 ? channels * wire(payload) / cluster_.gpuLinkRate : 0;
    const double llUs = choice_.protocol == Protocol::kLl ? channels * payload / kLlRate : 0;
    return std::max({linkUs, llUs, payload / forProtocol(kChannelRate, choice_.protocol)});
  }
  // Within a node, LL and LL128 pass each line on as it comes.
  double localUs(double payload) const {
    return localHopUs(cluster_, choice_) +
           (choice_.protocol == Protocol::kSimple ? gpuUs(payload, channels_) : 0);
  }

  // One node sends `payload` on each of `connections`, which belong to `channels` and so share their NICs.
  Cost roundCost(double payload, int connections, int channels, double messages = 1) const {
    const double perNic = static_cast<double>(connections) / std::min(channels, cluster_.nics);
    const double bytes = wire(payload);
    Cost cost = {perNic * bytes / cluster_.nicRate, Limit::kNic};
    cost = slowerOf(cost, {bytes / cluster_.flowRate, Limit::kFlow});
    cost = slowerOf(cost, {perNic * messages * cluster_.messageUs, Limit::kMessages});
    return slowerOf(cost, {gpuUs(payload, channels), Limit::kGpuLink});
  }

  // A held message keeps its slot for a round trip.
  Cost windowCost(double payload, int inFlight) const {
    const double heldUs = held(payload) ? 2 * cluster_.latencyUs + wire(payload) / cluster_.flowRate : 0;
    return {heldUs / inFlight, Limit::kWindow};
  }

  // A large first message also waits to hear that its buffer is ready.
  Estimate finish(const Cost& cost, double message, double hops, double nodeBytes) const {
    const double us = launchUs(choice_) + cost.us + (isLarge(message) ? cluster_.latencyUs : 0);
    return {us, us, cost.limit, hops, nodeBytes};
  }

  const Cluster& cluster_;
  const Collective collective_;
  const Choice choice_;
  const int channels_;
  const double share_;
  const double chunkLimit_;
  const double hopUs_;
};

}  // namespace

EntrySet pricedEntries(const Cluster& cluster, Collective collective) {
  EntrySet priced = everyProtocolOf(Algorithm::kRing);
  if (implements(Algorithm::kTree, collective)) priced |= everyProtocolOf(Algorithm::kTree);
  if (implements(Algorithm::kPat, collective) && cluster.ranksPerNode == 1)
    priced |= 1U << entryOf(Algorithm::kPat, Protocol::kSimple);
  return priced | pricedCollNetEntries(cluster, collective);
}

[[gnu::flatten]] Estimate estimate(const Cluster& cluster, const Call& call, const Choice& choice) {
  const double repeats = std::max(call.pipeOps, 1);
  if (isCollNet(choice.algorithm)) {
    Estimate all = estimateCollNet(cluster, call.collective, static_cast<double>(call.bytes) / repeats,
                                   choice.algorithm);
    all.paceUs = all.us *= repeats;
    return all;
  }
  const Run run(cluster, call.collective, static_cast<double>(call.bytes) / repeats, choice);
  const bool rooted = hasRoot(call.collective);
  Estimate one = choice.algorithm == Algorithm::kTree  ? run.tree()
                 : choice.algorithm == Algorithm::kPat ? run.pat()
                 : rooted                              ? run.chain()
                                                       : run.ring();
  one.us += (repeats - 1) * one.paceUs;
  one.paceUs *= repeats;
  return one;
}

}  // namespace braid::tuner
