// What a kernel leaves for NCCL's profiler: when each work item of a channel started and completed.
#pragma once

#include <chrono>

#include "tools/try/kernel/layout.h"

namespace braid::tools::rig {

class WorkStamps {
 public:
  WorkStamps(const KernelLayout& layout, const char* comm, int channelId)
      : layout_(layout), comm_(comm), channelId_(channelId) {}

  // `ahead` counts the items before this one that have not completed.
  void start(const char* work, bool isSendRecv, uint64_t ahead) const {
    if (isProfiled(work, isSendRecv)) stamp(layout_.profiler.workStarted, *counter() + ahead + 1);
  }

  void complete(const char* work, bool isSendRecv) const {
    if (layout_.profiler.workCounter.bits == 0) return;
    const uint64_t number = ++*counter();
    if (isProfiled(work, isSendRecv)) stamp(layout_.profiler.workCompleted, number);
  }

 private:
  struct Stamp {
    uint64_t number;
    uint64_t nanoseconds;
  };
  static constexpr uint64_t kStampsOfChannel = 64;

  bool isProfiled(const char* work, bool isSendRecv) const {
    return (isSendRecv ? layout_.profiler.p2pEnabled : layout_.profiler.collEnabled).of(work) != 0;
  }

  uint64_t* counter() const {
    return layout_.profiler.workCounter.in<uint64_t>(layout_.comm.channels.target(comm_) +
                                                     channelId_ * layout_.channel.bytes);
  }

  void stamp(const Field& stamps, uint64_t number) const {
    Stamp& stamp = stamps.target<Stamp>(comm_)[channelId_ * kStampsOfChannel + number % kStampsOfChannel];
    stamp.nanoseconds = std::chrono::steady_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
    __atomic_store_n(&stamp.number, number, __ATOMIC_RELEASE);
  }

  const KernelLayout& layout_;
  const char* comm_;
  int channelId_;
};

}  // namespace braid::tools::rig
