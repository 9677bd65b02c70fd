// The exported tuner tables. An error from getCollInfo fails the collective.
#include <algorithm>
#include <climits>

#include "plugin/abi/boundary.h"
#include "plugin/abi/simulation.h"
#include "plugin/abi/tuner_context.h"
#include "plugin/abi/tuner_tables.h"
#include "plugin/abi/tuning.h"
#include "plugin/base/os/process.h"

namespace braid::abi {
namespace {

constexpr nccl::Result kDone = nccl::Result::kSuccess;

int asCount(size_t number) { return static_cast<int>(std::min<size_t>(number, INT_MAX)); }

std::optional<tuner::Call> callOf(int function, size_t bytes, int pipeOps) {
  if (function < 0 || function >= tuner::kCollectives) return std::nullopt;
  return tuner::Call{static_cast<tuner::Collective>(function), bytes, std::max(pipeOps, 1)};
}

nccl::Result openTuner(int version, std::optional<uint64_t> commId, size_t ranks, size_t nodes,
                       nccl::Logger logger, void** context) {
  *context = nullptr;
  useLogger(logger);
  return guarded([&] {
    BRAID_TRY(logged(tuning().status));
    // Simulations came with version 3.
    const bool seesSimulations = version < 3 || simulationsAreVisible(reinterpret_cast<const void*>(logger));
    *context =
        new TunerContext(tuning().steering, asCount(nodes), asCount(ranks), version, commId, seesSimulations);
    return Status();
  });
}

template <int kVersion>
nccl::Result openTunerV2(size_t ranks, size_t nodes, nccl::Logger logger, void** context) {
  return openTuner(kVersion, std::nullopt, ranks, nodes, logger, context);
}

nccl::Result closeTuner(void* context) {
  delete static_cast<TunerContext*>(context);
  return kDone;
}

// The constants stay as they are: NCCL's own table must be the same on ranks that do not steer.
template <int kVersion>
nccl::Result openTunerV5(void** context, uint64_t commId, size_t ranks, size_t nodes, nccl::Logger logger,
                         nccl::NvlDomainInfo*, nccl::TunerConstants*) {
  return openTuner(kVersion, commId, ranks, nodes, logger, context);
}

nccl::Result collInfoV4(void* context, int function, size_t bytes, int pipeOps, float* costs, int algorithms,
                        int protocols, int, int* channels) {
  const auto call = callOf(function, bytes, pipeOps);
  if (context == nullptr || !call || algorithms <= 0 || protocols != tuner::kProtocols) return kDone;
  const std::span table(costs, static_cast<size_t>(algorithms) * protocols);
  return guarded(
      [&] { return logged(static_cast<TunerContext*>(context)->chooseInTable(*call, table, channels)); });
}

nccl::Result chunkSizeV6(void* context, int function, size_t bytes, int algorithm, int protocol, int channels,
                         size_t* chunkBytes) {
  const auto call = callOf(function, bytes, 1);
  const bool known =
      algorithm >= 0 && algorithm < tuner::kAlgorithms && protocol >= 0 && protocol < tuner::kProtocols;
  if (context == nullptr || !call || !known) return kDone;
  const tuner::Choice choice{static_cast<tuner::Algorithm>(algorithm),
                             static_cast<tuner::Protocol>(protocol)};
  *chunkBytes = static_cast<TunerContext*>(context)->chunkFor(call->collective, bytes / std::max(channels, 1),
                                                              choice, *chunkBytes);
  return kDone;
}

nccl::Result collInfoV3(void* context, int function, size_t bytes, int pipeOps, float* costs, int algorithms,
                        int protocols, int* channels) {
  return collInfoV4(context, function, bytes, pipeOps, costs, algorithms, protocols, 0, channels);
}

nccl::Result collInfoV2(void* context, int function, size_t bytes, int collNet, int nvls, int pipeOps,
                        int* algorithm, int* protocol, int*) {
  const auto call = callOf(function, bytes, pipeOps);
  if (context != nullptr && call)
    static_cast<TunerContext*>(context)->chooseWithoutTable(*call, collNet != 0 || nvls != 0, algorithm,
                                                            protocol);
  return kDone;
}

// Version 1 has no context, so a call does not say which communicator it is for. One tuner serves all that
// are alive. Giving up on a second shape would split the ranks, since not all of them need have it.
struct SharedTuner {
  std::mutex mutex;
  int users = 0;
  std::pair<size_t, size_t> shape;
  std::unique_ptr<TunerContext> context;
};

nccl::Result openTunerV1(size_t ranks, size_t nodes, nccl::Logger logger) {
  useLogger(logger);
  return guarded([&] {
    BRAID_TRY(logged(tuning().status));
    const tuner::Steering& steering = tuning().steering;
    SharedTuner& shared = perProcess<SharedTuner>();
    const std::lock_guard lock(shared.mutex);
    if (shared.users == 0) {
      shared.context =
          std::make_unique<TunerContext>(steering, asCount(nodes), asCount(ranks), 1, std::nullopt);
      shared.shape = {ranks, nodes};
    } else if (shared.shape != std::pair(ranks, nodes) && steering.arm == tuner::Arm::kModel &&
               (steering.profileIsNamed || !steering.rules.empty())) {
      return logged({Blame::kUsage,
                     "NCCL 2.19 and 2.20 cannot tune communicators of different sizes in one process; use "
                     "NCCL 2.21 or later, or unset NCCL_TUNER_PLUGIN"});
    }
    ++shared.users;
    return Status();
  });
}

nccl::Result collInfoV1(int function, size_t bytes, int collNet, int nvls, int pipeOps, int* algorithm,
                        int* protocol, int* channels) {
  return collInfoV2(perProcess<SharedTuner>().context.get(), function, bytes, collNet, nvls, pipeOps,
                    algorithm, protocol, channels);
}

nccl::Result closeTunerV1() {
  return guarded([] {
    SharedTuner& shared = perProcess<SharedTuner>();
    const std::lock_guard lock(shared.mutex);
    if (shared.users > 0 && --shared.users == 0) shared.context.reset();
    return Status();
  });
}

}  // namespace

extern "C" {
[[gnu::visibility("default")]] constinit nccl::TunerV1 ncclTunerPlugin_v1{{"Braid", openTunerV1, collInfoV1},
                                                                          closeTunerV1};
[[gnu::visibility("default")]] constinit nccl::TunerV2 ncclTunerPlugin_v2{
    {"Braid", openTunerV2<2>, collInfoV2}, closeTuner};
[[gnu::visibility("default")]] constinit nccl::TunerV3 ncclTunerPlugin_v3{
    {"Braid", openTunerV2<3>, collInfoV3}, closeTuner};
[[gnu::visibility("default")]] constinit nccl::TunerV4 ncclTunerPlugin_v4{
    {"Braid", openTunerV2<4>, collInfoV4}, closeTuner};
[[gnu::visibility("default")]] constinit nccl::TunerV5 ncclTunerPlugin_v5{
    {"Braid", openTunerV5<5>, collInfoV4}, closeTuner};
[[gnu::visibility("default")]] constinit nccl::TunerV6 ncclTunerPlugin_v6{
    {{"Braid", openTunerV5<6>, collInfoV4}, closeTuner}, chunkSizeV6};
}

}  // namespace braid::abi
