// Reducers that do the arithmetic for the workers. Each owns an equal share of every slice: the workers send
// it their input for that share in the first stage, and it sends back the result in the second.
#pragma once

#include "plugin/collnet/schedule/plan.h"

namespace braid::collnet {

// Its channels lead to the reducers, in order.
class WorkerSchedule final : public Schedule {
 public:
  WorkerSchedule(int workers, int reducers) : workers_(workers), reducers_(reducers) {}

  std::vector<Wiring> wiring() const override;
  size_t sliceBytes() const override;
  size_t scratchBytes() const override { return 0; }
  void plan(const Slice& slice, const Buffers& buffers, Scratch& scratch, Plan& plan) const override;

 private:
  int workers_;
  int reducers_;
};

// Its channels lead to the workers, by rank. It has no buffers of its own.
class ReducerSchedule final : public Schedule {
 public:
  ReducerSchedule(int workers, int reducers, int index)
      : workers_(workers), reducers_(reducers), index_(index) {}

  std::vector<Wiring> wiring() const override;
  size_t sliceBytes() const override;
  size_t scratchBytes() const override { return 16 << 20; }
  void plan(const Slice& slice, const Buffers& buffers, Scratch& scratch, Plan& plan) const override;

 private:
  int workers_;
  int reducers_;
  int index_;
};

}  // namespace braid::collnet
