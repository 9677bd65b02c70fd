#include "plugin/abi/profiler_calls.h"

#include "plugin/abi/boundary.h"
#include "plugin/abi/net_calls.h"
#include "plugin/abi/profiler_tables.h"
#include "plugin/abi/tuning.h"
#include "plugin/core/network.h"

namespace braid::abi {

// Times change how NCCL runs: each channel of each call gets a proxy operation, also within a node and in a
// CUDA graph. So they are only asked for. The mask never changes, since NCCL's proxy would then wait for ever
// for a stamp that no kernel leaves.
recorder::Communicator* openProfile(int* mask, bool canTime,
                                    const recorder::Communicator::Identity& identity) {
  recorder::Communicator* opened = nullptr;
  // Beside another network plugin there is no recorder.
  if (!recorder::kBuiltIn || netInUse().quorums == nullptr) return opened;
  guarded([&] {
    const ProfilerMode mode = network().devices().host().settings.profiler;
    if (mode == ProfilerMode::kOff) return Status();
    const bool times = canTime && mode == ProfilerMode::kTimes;
    if (mode == ProfilerMode::kTimes && !canTime)
      log::warn("NCCL_BRAID_PROFILER=times needs NCCL 2.28; recording only the calls");
    opened = &network().recorder().open(identity, times);
    std::atomic_ref(*mask).store(nccl::kGroupEvent | nccl::kCollEvent | nccl::kP2pEvent |
                                 (times ? nccl::kKernelChannelEvent : 0));
    return Status();
  });
  return opened;
}

void closeProfile(recorder::Communicator& communicator) {
  guarded([&] { return network().recorder().close(communicator), Status(); });
}

}  // namespace braid::abi
