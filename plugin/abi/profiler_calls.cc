#include "plugin/abi/profiler_calls.h"

#include "plugin/abi/boundary.h"
#include "plugin/abi/net_calls.h"
#include "plugin/abi/profiler_tables.h"
#include "plugin/abi/tuning.h"
#include "plugin/core/network.h"
#include "plugin/recorder/launch_sampler.h"

namespace braid::abi {
namespace {

constexpr int kCallEvents = nccl::kGroupEvent | nccl::kCollEvent | nccl::kP2pEvent;

struct Profiling {
  void askForTimes(bool wanted) const {
    std::atomic_ref(*mask).store(kCallEvents | (wanted ? nccl::kKernelChannelEvent : 0),
                                 std::memory_order_relaxed);
  }

  std::mutex mutex;
  int* mask = nullptr;
  bool times = false;
  bool sawGraph = false;
  recorder::LaunchSampler sampler;
};

}  // namespace

recorder::Communicator* openProfile(int* mask, bool canTime,
                                    const recorder::Communicator::Identity& identity) {
  recorder::Communicator* opened = nullptr;
  // Beside another network plugin there is no recorder.
  if (!recorder::kBuiltIn || netInUse().quorums == nullptr) return opened;
  guarded([&] {
    const Settings& settings = network().devices().host().settings;
    if (settings.profiler == ProfilerMode::kOff) return Status();
    opened = &network().recorder().open(identity);
    auto& profiling = perProcess<Profiling>();
    const std::lock_guard lock(profiling.mutex);
    profiling.mask = mask;
    // Times cost NCCL a proxy operation for each channel, so they come only with metrics.
    profiling.times = canTime && !profiling.sawGraph && settings.profiler == ProfilerMode::kAuto &&
                      !settings.metricsFolder.empty();
    profiling.askForTimes(profiling.times && profiling.sampler.weight() > 0);
    return Status();
  });
  return opened;
}

void closeProfile(recorder::Communicator& communicator) {
  guarded([&] { return network().recorder().close(communicator), Status(); });
}

// NCCL has read the mask for this launch already, so a change applies to the next.
void noteLaunch(recorder::Communicator& communicator) {
  using Timing = recorder::Communicator::Timing;
  auto& profiling = perProcess<Profiling>();
  const Time now = Clock::now();
  const std::lock_guard lock(profiling.mutex);
  if (!profiling.times) return communicator.beginLaunch(Timing::kNone, 0, now);
  recorder::LaunchSampler& sampler = profiling.sampler;
  communicator.beginLaunch(sampler.weight() == 1 ? Timing::kAll : Timing::kSome, sampler.weight(), now);
  sampler.advance(now);
  profiling.askForTimes(sampler.weight() > 0);
}

// A graph with timed kernels needs the host at every replay, which is what graphs are used to avoid.
void noteGraphCapture() {
  auto& profiling = perProcess<Profiling>();
  const std::lock_guard lock(profiling.mutex);
  profiling.sawGraph = true;
  if (std::exchange(profiling.times, false)) profiling.askForTimes(false);
}

}  // namespace braid::abi
