// What the tuner does with one call: pin it, follow a rule, follow the model, or leave it to NCCL.
#pragma once

#include "tuner/cost_model.h"
#include "tuner/cost_table.h"
#include "tuner/steering.h"

namespace braid::tuner {

enum class Reason : uint8_t {
  kDeterministic,
  kRule,
  kModel,
  // NCCL's choice stands:
  kNoGain,
  kNotPriced,
  kNoProfile,
  kOneNode,
  kNothingAllowed,
  kTunerOff,
};

const char* wordsFor(Reason reason);

struct Decision {
  Reason reason;
  std::optional<Choice> choice;  // empty leaves it to NCCL
  int ruleLine = 0;
};

// What a version of NCCL's interface lets a tuner do.
struct Capabilities {
  EntrySet entries = kEveryEntry;
  bool channels = true;
  bool chunks = false;
  // From 2.29 on, NCCL asks about grouped broadcasts as an all-gather, and crashes on more channels than it
  // has.
  bool cutsAllGatherChannels = false;
  bool seesTable = true;    // or else the table is a guess, and NCCL may not take its cheapest entry
  bool usesProfile = true;  // not if the ranks may have different ones
};

// The decisions of one communicator. They depend on nothing but the arguments, so every rank's are the same.
class Policy {
 public:
  Policy(const Steering& steering, int nodes, int ranks, Capabilities capabilities = {});

  // What the arm `model` does, whichever arm is set, unless it is `off`. Allocates nothing.
  Decision decide(const Call& call, const CostTable& table) const;
  // Whether NCCL is to be told of the decision.
  bool applies(const Decision& decision) const;

  // The chunk for one channel's share of a collective, given NCCL's. It is never larger.
  size_t chunkFor(Collective collective, size_t channelBytes, const Choice& choice, size_t stockChunk) const;

  // Null where the model abstains from every call.
  const Cluster* cluster() const { return cluster_ ? &*cluster_ : nullptr; }

 private:
  bool maySet(int channels, Collective collective) const;
  Decision pin(Collective collective, EntrySet allowed) const;
  Decision consultModel(const Call& call, const Choice& stock, EntrySet allowed) const;

  Arm arm_;
  bool deterministic_;
  int ranks_;
  Capabilities capabilities_;
  RuleIndex rules_;
  std::optional<Cluster> cluster_;
  Reason whyNoCluster_ = Reason::kNoProfile;
};

}  // namespace braid::tuner
