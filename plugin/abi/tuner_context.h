// The one implementation behind every version of the tuner table: the tuner of one communicator.
#pragma once

#include <atomic>
#include <span>

#include "plugin/quorum/voter.h"
#include "tuner/policy.h"

namespace braid::abi {

// Its calls change NCCL's arguments only to make a choice, and allocate nothing once the ranks have agreed.
class TunerContext {
 public:
  // Versions before 5 have no `commId`. A rank that cannot see simulations could lose count of the
  // collectives, so it leaves the choices to NCCL.
  TunerContext(const tuner::Steering& steering, int nodes, int ranks, int version,
               std::optional<uint64_t> commId, bool seesSimulations = true);
  TunerContext(const TunerContext&) = delete;
  TunerContext& operator=(const TunerContext&) = delete;
  ~TunerContext();

  Status chooseInTable(const tuner::Call& call, std::span<float> costs, int* channels);
  // Versions 1 and 2 are shown no cost table. `offloads` is whether NCCL has CollNet or NVLS for the call.
  void chooseWithoutTable(const tuner::Call& call, bool offloads, int* algorithm, int* protocol);
  size_t chunkFor(tuner::Collective collective, size_t channelBytes, const tuner::Choice& choice,
                  size_t stockChunk) const;

 private:
  braid::Result<bool> steersNext(const tuner::Call& call);
  std::optional<tuner::Choice> choose(const tuner::Call& call, const tuner::CostTable& table, bool steers);
  void logOnce(const tuner::Call& call, const tuner::CostTable& table, const tuner::Decision& decision);

  const tuner::Steering& steering_;
  const bool seesSimulations_;
  std::optional<quorum::Voter> voter_;
  const tuner::Policy policy_;
  bool called_ = false;
  bool steers_ = false;  // as of the last call with a table
  // For each collective, a bit for each power of two whose decision has been logged.
  std::array<std::atomic<uint64_t>, tuner::kCollectives> logged_{};
};

}  // namespace braid::abi
