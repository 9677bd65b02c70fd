#include "tuner/policy.h"

#include <algorithm>
#include <bit>

#include "tuner/cutting.h"

namespace braid::tuner {
namespace {

// The model is not sure of smaller gains than these. It knows less of channels, whose number it infers.
constexpr double kWorthChanging = 0.98;
constexpr double kWorthSettingChannels = 0.96;
// It knows least of GPUs, so where they set the pace NCCL has the benefit of the doubt.
constexpr double kWorthChangingAtGpuPace = 0.85;
constexpr double kTie = 1.001;
// One channel is trusted to fill a link of up to 16 Gb/s.
constexpr double kSurelyFilledRate = 2000;
// LL doubles the bytes, and its GPU polls flags across PCIe, at a cost that has not been measured.
constexpr uint64_t kMaxBytesTurnedToLl = 512 << 10;
// NCCL keeps a collective's channels in 8 signed bits, and has no more than this.
constexpr int kChannelCeiling = 64;

constexpr bool sums(Collective collective) {
  return collective != Collective::kBroadcast && collective != Collective::kAllGather;
}

struct Candidate {
  Choice choice;
  Estimate cost;
};

// The three fastest pairs, fastest first. Only these are tried with other numbers of channels. A tie goes to
// the later one, and so to the steadier: Ring before Tree, and Simple before LL.
class FastestPairs {
 public:
  void offer(const Candidate& candidate) {
    size_t place = count_;
    for (; place > 0 && candidate.cost.us < list_[place - 1].cost.us * kTie; --place)
      list_[place] = list_[place - 1];
    list_[place] = candidate;
    count_ = std::min(count_ + 1, list_.size() - 1);
  }
  std::span<const Candidate> all() const { return {list_.data(), count_}; }

 private:
  std::array<Candidate, 4> list_;  // the last is room for the one that drops out
  size_t count_ = 0;
};

// What is worth a try besides NCCL's own number: as many as the size can fill, and one. 0 is neither.
std::array<int, 2> otherChannels(const Cluster& cluster, const Call& call, const Candidate& pair) {
  if (!takesChannels(pair.choice.algorithm)) return {};
  const auto bytes = static_cast<double>(call.bytes);
  const int usual = usedChannels(cluster, call.collective, bytes, pair.choice);
  const int useful = usefulChannels(call.collective, bytes, pair.choice.protocol);
  const bool oneSuffices = pair.cost.limit == Limit::kHops || pair.cost.limit == Limit::kMessages ||
                           cluster.nics * cluster.nicRate <= kSurelyFilledRate;
  return {std::min(useful, cluster.channels) > usual ? useful : 0, usual > 1 && oneSuffices ? 1 : 0};
}

}  // namespace

const char* wordsFor(Reason reason) {
  switch (reason) {
    case Reason::kDeterministic:
      return "pinned by NCCL_BRAID_DETERMINISTIC";
    case Reason::kRule:
      return "a rule matches";
    case Reason::kModel:
      return "the model expects a gain";
    case Reason::kNoGain:
      return "nothing is clearly faster";
    case Reason::kNotPriced:
      return "the model cannot price NCCL's choice";
    case Reason::kNoProfile:
      return "this machine has no profile";
    case Reason::kOneNode:
      return "one node does not use the network";
    case Reason::kNothingAllowed:
      return "NCCL leaves nothing to choose";
    case Reason::kTunerOff:
      break;
  }
  return "the tuner is off";
}

Policy::Policy(const Steering& steering, int nodes, int ranks, Capabilities capabilities)
    : arm_(steering.arm),
      deterministic_(steering.deterministic),
      ranks_(ranks),
      capabilities_(capabilities),
      rules_(steering.rules, nodes, ranks) {
  if (nodes < 2) {
    whyNoCluster_ = Reason::kOneNode;
  } else if (capabilities.usesProfile && steering.profile && ranks >= nodes) {
    cluster_.emplace(*steering.profile, nodes, ranks).setsChunks = capabilities.chunks;
    cluster_->collNet = steering.collNet;
    cluster_->reducers = steering.reducers;
    cluster_->gpuDirect &= !steering.collNet;
    if (steering.collNet && ranks > nodes) cluster_->channels = std::min(3 * cluster_->rings, kMaxChannels);
  }
}

Decision Policy::decide(const Call& call, const CostTable& table) const {
  const bool pinned = deterministic_ && sums(call.collective);
  if (arm_ == Arm::kOff && !pinned) return {Reason::kTunerOff};
  const EntrySet allowed = allowedBy(table, ranks_) & capabilities_.entries;
  const std::optional<Choice> stock = cheapestOf(table);
  if (allowed == 0 || !stock) return {Reason::kNothingAllowed};
  if (pinned) return pin(call.collective, allowed);
  if (const Rule* rule = rules_.match(call.collective, call.bytes, call.pipeOps, allowed)) {
    Choice choice = rule->choice;
    if (rule->anyAlgorithm || rule->anyProtocol) {
      const EntrySet left = allowed & rule->entries();
      choice = cheapestOf(table, left).value_or(choice);
      if (cluster_) choice = consultModel(call, choice, left).choice.value_or(choice);
      if (rule->choice.channels != 0 && takesChannels(choice.algorithm))
        choice.channels = rule->choice.channels;
    }
    choice.channels = std::min(choice.channels, kChannelCeiling);
    if (!maySet(choice.channels, call.collective)) choice.channels = 0;
    return {Reason::kRule, choice, rule->line};
  }
  return cluster_ ? consultModel(call, *stock, allowed) : Decision{whyNoCluster_};
}

bool Policy::applies(const Decision& decision) const {
  return decision.choice && (arm_ == Arm::kModel || decision.reason == Reason::kDeterministic);
}

size_t Policy::chunkFor(Collective collective, size_t channelBytes, const Choice& choice,
                        size_t stockChunk) const {
  if (arm_ != Arm::kModel || !cluster_) return stockChunk;
  const double chunk = shorterChunk(*cluster_, collective, static_cast<double>(channelBytes), choice);
  return chunk == 0 ? stockChunk : std::min(stockChunk, static_cast<size_t>(chunk));
}

bool Policy::maySet(int channels, Collective collective) const {
  return capabilities_.channels &&
         (channels <= 1 || collective != Collective::kAllGather || capabilities_.cutsAllGatherChannels);
}

// On one channel of a tree, or of a ring that sums each element once, an element's order of summation does
// not depend on its place or on the size. Of what is allowed, the first in a fixed order is taken.
Decision Policy::pin(Collective collective, EntrySet allowed) const {
  using enum Algorithm;
  for (const Algorithm algorithm : {kTree, kRing, kPat, kCollNetChain, kCollNetDirect, kNvlsTree, kNvls}) {
    for (const Protocol protocol : {Protocol::kSimple, Protocol::kLl128, Protocol::kLl}) {
      const Choice choice{algorithm, protocol, capabilities_.channels && takesChannels(algorithm) ? 1 : 0};
      if (implements(algorithm, collective) && contains(allowed, choice))
        return {Reason::kDeterministic, choice};
    }
  }
  return {Reason::kNothingAllowed};
}

Decision Policy::consultModel(const Call& call, const Choice& stock, EntrySet allowed) const {
  const Cluster& cluster = *cluster_;
  const EntrySet priced = pricedEntries(cluster, call.collective);
  // Between nodes NVLS goes through CollNet, which NCCL takes for a switch.
  const Choice pricedAs = cluster.collNet && stock.algorithm == Algorithm::kNvls
                              ? Choice{Algorithm::kCollNetDirect, Protocol::kSimple}
                              : stock;
  if (!contains(priced, pricedAs)) return {Reason::kNotPriced};
  const Candidate theirs{stock, estimate(cluster, call, pricedAs)};
  if (call.bytes > kMaxBytesTurnedToLl && (stock.protocol != Protocol::kLl || !capabilities_.seesTable))
    allowed &= ~everyAlgorithmWith(Protocol::kLl);

  FastestPairs fastest;
  for (EntrySet left = allowed & priced; left != 0; left &= left - 1) {
    const Choice pair = choiceAt(std::countr_zero(left));
    fastest.offer(pair == stock ? theirs : Candidate{pair, estimate(cluster, call, pair)});
  }
  // A gain for one collective must not slow down a stream of them.
  const auto improves = [&](const Candidate& ours, double us) {
    const bool atGpuPace = ours.cost.limit == Limit::kGpuLink || theirs.cost.limit == Limit::kGpuLink;
    const double worthUs = theirs.cost.us * (atGpuPace ? kWorthChangingAtGpuPace : kWorthChanging);
    return ours.cost.us < std::min(us, worthUs) && ours.cost.paceUs <= theirs.cost.paceUs;
  };
  Candidate best = theirs;
  for (const Candidate& pair : fastest.all()) {
    if (!improves(pair, theirs.cost.us)) continue;
    best = pair;
    break;
  }

  double toBeat = best.cost.us * kWorthSettingChannels;
  for (const Candidate& pair : fastest.all()) {
    // NCCL shares the channels out among the members of a group.
    if (call.pipeOps > 1) break;
    for (const int channels : otherChannels(cluster, call, pair)) {
      if (channels == 0 || !maySet(channels, call.collective)) continue;
      const Choice choice{pair.choice.algorithm, pair.choice.protocol, channels};
      const Candidate ours{choice, estimate(cluster, call, choice)};
      if (!improves(ours, toBeat)) continue;
      best = ours;
      toBeat = ours.cost.us;
    }
  }
  const bool stands = best.choice == stock && (capabilities_.seesTable || !contains(allowed, stock));
  return stands ? Decision{Reason::kNoGain} : Decision{Reason::kModel, best.choice};
}

}  // namespace braid::tuner
