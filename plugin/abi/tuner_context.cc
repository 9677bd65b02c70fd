#include "plugin/abi/tuner_context.h"

#include <algorithm>
#include <bit>
#include <cinttypes>
#include <cstdio>

#include "plugin/abi/boundary.h"
#include "plugin/abi/loaded_tuner.h"
#include "plugin/abi/simulation.h"
#include "plugin/abi/tuning.h"
#include "plugin/base/os/random.h"
#include "plugin/base/util/text.h"
#include "plugin/recorder/process_counters.h"
#include "tuner/stock_table.h"

namespace braid::abi {
namespace {

using tuner::Algorithm;
using tuner::Protocol;

// Releases with tuner v1 and v2 check neither the pair nor the channels. These pairs are always there,
// unless the user has excluded some.
tuner::Capabilities capabilitiesWithoutTable(const tuner::Steering& steering) {
  tuner::EntrySet safe = 0;
  for (const Algorithm algorithm : {Algorithm::kTree, Algorithm::kRing})
    safe |= 1U << entryOf(algorithm, Protocol::kLl) | 1U << entryOf(algorithm, Protocol::kSimple);
  return {.entries = steering.userRestricts ? 0 : safe, .channels = false, .seesTable = false};
}

// Without a quorum nothing shows that all ranks detected the same profile. One that the user named is
// trusted where handshakes compare it, and beside another network plugin.
bool mayUseProfile(const tuner::Steering& steering, bool hasQuorum, int nodes) {
  if (hasQuorum || nodes < 2 || steering.appliedProfile() == nullptr) return true;
  const bool hasCommIds = netInUse().hasCommIds;
  if (steering.profileIsNamed && !hasCommIds) return true;
  if (static std::atomic_flag told; !told.test_and_set()) {
    log::alert("the tuner's model leaves every choice to NCCL, because " +
               (hasCommIds
                    ? "this communicator has no network of its own (NCCL_COMM_SPLIT_SHARE_RESOURCES)"
                    : "only Braid's network under NCCL 2.28 or later can check that all hosts are alike. If "
                      "they are, set NCCL_BRAID_INSTANCE=" +
                          steering.profile->name));
  }
  return false;
}

tuner::Capabilities capabilitiesOf(const tuner::Steering& steering, int version, bool usesProfile) {
  tuner::Capabilities capabilities =
      version < 3 ? capabilitiesWithoutTable(steering)
                  : tuner::Capabilities{.chunks = version >= 6, .cutsAllGatherChannels = version < 5};
  capabilities.usesProfile = usesProfile;
  return capabilities;
}

bool mayChoose(const tuner::Steering& steering, int nodes) {
  return steering.arm == tuner::Arm::kModel && (!steering.rules.empty() || (steering.profile && nodes > 1));
}

std::optional<quorum::Voter> voterFor(const tuner::Steering& steering, int nodes, int ranks,
                                      std::optional<uint64_t> commId) {
  quorum::Quorums* quorums = netInUse().quorums;
  if (!mayChoose(steering, nodes) || !commId || quorums == nullptr) return std::nullopt;
  auto id = randomValue<uint64_t>();
  if (!id.ok()) throw std::runtime_error(id.status().message());
  const auto communicator = quorums->join(*commId);
  if (!communicator) return std::nullopt;
  return std::make_optional<quorum::Voter>(
      *quorums, quorum::Quorums::Rank{*communicator, *id, static_cast<size_t>(ranks), ranks > nodes});
}

constexpr size_t kPairs = size_t{tuner::kAlgorithms} * tuner::kProtocols;
static_assert(tuner::kCollectives * kPairs * 2 <=
              std::tuple_size_v<decltype(recorder::processCounters.tunerChoices)>);

std::string labelsOfChoice(size_t number) {
  const tuner::Choice choice = tuner::choiceAt(static_cast<int>(number / 2 % kPairs));
  return format(R"(collective="%s",algorithm="%s",protocol="%s",chosen_by="%s")",
                tuner::kCollectiveNames[number / 2 / kPairs], nameOf(choice.algorithm),
                nameOf(choice.protocol), number % 2 == 0 ? "nccl" : "braid");
}

void tally(tuner::Collective collective, const tuner::Choice& choice, bool ours) {
  recorder::processCounters.labelsOfChoice.store(labelsOfChoice, std::memory_order_relaxed);
  const size_t number = (static_cast<size_t>(collective) * kPairs + entryOf(choice)) * 2 + (ours ? 1 : 0);
  recorder::processCounters.tunerChoices[number].fetch_add(1, std::memory_order_relaxed);
}

}  // namespace

TunerContext::TunerContext(const tuner::Steering& steering, int nodes, int ranks, int version,
                           std::optional<uint64_t> commId, bool seesSimulations)
    : steering_(steering),
      seesSimulations_(seesSimulations),
      voter_(seesSimulations ? voterFor(steering, nodes, ranks, commId) : std::nullopt),
      policy_(steering, nodes, ranks,
              capabilitiesOf(steering, version,
                             !seesSimulations || mayUseProfile(steering, voter_.has_value(), nodes))) {
  countTuners(1);
  if (static std::atomic_flag told; !seesSimulations && mayChoose(steering, nodes) && !told.test_and_set()) {
    log::alert(
        "the tuner leaves every choice to NCCL, because it could not tell a simulated collective from a real "
        "one. "
        "Link NCCL as a shared library, and leave NCCL_SINGLE_PROC_MEM_REG_ENABLE unset");
  }
}

TunerContext::~TunerContext() { countTuners(-1); }

// NCCL connects at the first collective, so that one is its own: no handshake has compared the ranks yet.
braid::Result<bool> TunerContext::steersNext(const tuner::Call& call) {
  if (!seesSimulations_) return false;
  if ((voter_ ? voter_->isCounting() : !called_) && isSimulating()) return false;
  if (!voter_) return std::exchange(called_, true);
  return voter_->steersNext(call.bytes * tuner::kCollectives + static_cast<uint64_t>(call.collective));
}

Status TunerContext::chooseInTable(const tuner::Call& call, std::span<float> costs, int* channels) {
  auto steers = steersNext(call);
  BRAID_TRY(steers.status());
  steers_ = *steers;
  tuner::CostTable table;
  table.fill(tuner::kExcluded);
  std::ranges::copy(costs.first(std::min(costs.size(), table.size())), table.begin());
  const auto choice = choose(call, table, steers_);
  if (!choice) {
    if (const auto stock = tuner::cheapestOf(table)) tally(call.collective, *stock, false);
    return {};
  }
  costs[entryOf(*choice)] = 0;
  if (choice->channels != 0 && channels != nullptr) *channels = choice->channels;
  return {};
}

size_t TunerContext::chunkFor(tuner::Collective collective, size_t channelBytes, const tuner::Choice& choice,
                              size_t stockChunk) const {
  return steers_ ? policy_.chunkFor(collective, channelBytes, choice, stockChunk) : stockChunk;
}

void TunerContext::chooseWithoutTable(const tuner::Call& call, bool offloads, int* algorithm, int* protocol) {
  tuner::CostTable table;
  if (const tuner::Cluster* cluster = policy_.cluster()) {
    table = stockTable(*cluster, call, steering_.profile && likelyHasLl128(*steering_.profile));
  } else {
    for (int entry = 0; entry < std::ssize(table); ++entry)
      table[entry] = implements(tuner::choiceAt(entry).algorithm, call.collective) ? 1 : tuner::kExcluded;
    // eRDMA relies on NCCL's own rule for LL128, which these releases would let a tuner overrule.
    for (int entry = 0; netInUse().transport == "erdma" && entry < std::ssize(table); ++entry) {
      if (tuner::choiceAt(entry).protocol == Protocol::kLl128) table[entry] = tuner::kExcluded;
    }
  }
  table[entryOf(Algorithm::kPat, Protocol::kSimple)] = tuner::kExcluded;  // it came with 2.23
  // NCCL may well prefer one of those, and then the model has nothing to compare with.
  if (offloads && call.collective == tuner::Collective::kAllReduce) {
    const auto cheapest = tuner::cheapestOf(table).value_or(tuner::Choice{});
    table[entryOf(Algorithm::kNvlsTree, Protocol::kSimple)] = table[entryOf(cheapest)] / 2;
  }
  // These releases have connected by now.
  if (const auto choice = choose(call, table, true)) {
    *algorithm = static_cast<int>(choice->algorithm);
    *protocol = static_cast<int>(choice->protocol);
  }
}

std::optional<tuner::Choice> TunerContext::choose(const tuner::Call& call, const tuner::CostTable& table,
                                                  bool steers) {
  const tuner::Decision decision = policy_.decide(call, table);
  if (steering_.arm == tuner::Arm::kObserve) logOnce(call, table, decision);
  const bool isAllowed = steers || decision.reason == tuner::Reason::kDeterministic;
  const auto choice = isAllowed && policy_.applies(decision) ? decision.choice : std::nullopt;
  if (choice) tally(call.collective, *choice, true);
  return choice;
}

void TunerContext::logOnce(const tuner::Call& call, const tuner::CostTable& table,
                           const tuner::Decision& decision) {
  const uint64_t bit = std::bit_floor(call.bytes | 1);
  if ((logged_[static_cast<size_t>(call.collective)].fetch_or(bit) & bit) != 0) return;
  const tuner::Choice stock = tuner::cheapestOf(table).value_or(tuner::Choice{});
  const tuner::Choice ours = decision.choice.value_or(stock);
  std::array<char, 32> channels{};
  if (ours.channels != 0) std::snprintf(channels.data(), channels.size(), " (channels: %d)", ours.channels);
  std::array<char, 256> text;
  std::snprintf(text.data(), text.size(),
                "%s of %" PRIu64 " bytes: NCCL picks %s/%s, Braid would pick %s/%s%s: %s",
                nameOf(call.collective), call.bytes, nameOf(stock.algorithm), nameOf(stock.protocol),
                nameOf(ours.algorithm), nameOf(ours.protocol), channels.data(), wordsFor(decision.reason));
  logThroughNccl(log::Level::kStartUp, __FILE__, __LINE__, text.data());
}

}  // namespace braid::abi
