#include "plugin/collnet/schedule/server_schedules.h"

#include <numeric>

namespace braid::collnet {
namespace {

// All workers' inputs for one share take at most 4 MiB of a reducer.
size_t sliceBytesFor(size_t workers, size_t reducers) {
  constexpr size_t kMaxShareBytes = 256 << 10;
  return reducers * std::min(kMaxShareBytes, (size_t{4} << 20) / workers / 1024 * 1024);
}

std::vector<size_t> allChannels(int count) {
  std::vector<size_t> channels(count);
  std::iota(channels.begin(), channels.end(), 0);
  return channels;
}

}  // namespace

std::vector<Wiring> WorkerSchedule::wiring() const {
  return {{.sendsTo = allChannels(reducers_)}, {.receivesFrom = allChannels(reducers_)}};
}

size_t WorkerSchedule::sliceBytes() const { return sliceBytesFor(workers_, reducers_); }

void WorkerSchedule::plan(const Slice& slice, const Buffers& buffers, Scratch& /*scratch*/,
                          Plan& plan) const {
  Stage& giving = plan.addStage();
  Stage& taking = plan.addStage();
  for (int reducer = 0; reducer < reducers_; ++reducer) {
    const Range share = slice.range(sliceBytes()).share(reducer, reducers_);
    giving.sends.push_back(buffers.input[share]);
    taking.receives.push_back(buffers.output[share]);
  }
}

std::vector<Wiring> ReducerSchedule::wiring() const {
  return {{.receivesFrom = allChannels(workers_)}, {.sendsTo = allChannels(workers_)}};
}

size_t ReducerSchedule::sliceBytes() const { return sliceBytesFor(workers_, reducers_); }

void ReducerSchedule::plan(const Slice& slice, const Buffers& /*buffers*/, Scratch& scratch,
                           Plan& plan) const {
  const Operation& operation = slice.operation;
  const bool gathers = operation.collective == Collective::kAllGather;
  const Range share = slice.range(sliceBytes()).share(index_, reducers_);
  const View result = scratch.take(share);
  Stage& taking = plan.addStage();
  Stage& giving = plan.addStage();
  for (int rank = 0; rank < workers_; ++rank) {
    const View input = gathers || rank == 0 ? result : scratch.take(share);
    taking.receives.push_back(input[operation.suppliedBy({rank, 1})]);
    taking.foldInputs.push_back(input.data);
    giving.sends.push_back(result[operation.wantedBy({rank, 1})]);
  }
  if (!gathers) taking.foldOutput = result[share];
  taking.reduction = {operation.op, operation.type, operation.type};
}

}  // namespace braid::collnet
