#pragma once

#include "net_ib/verbs/loopback.h"

namespace braid::verbs {

class VerbsRegion final : public Region {
 public:
  // `mr` is null for an empty range, and `loopback` for host memory.
  VerbsRegion(std::shared_ptr<ibv_mr> mr, Loopback* loopback, bool flushes)
      : Region(loopback == nullptr ? MemoryKind::kHost : MemoryKind::kGpu),
        mr_(std::move(mr)),
        loopback_(loopback),
        flushes_(flushes) {}

  ibv_sge sge(const std::byte* data, uint32_t size) const {
    return {reinterpret_cast<uintptr_t>(data), size, mr_ ? mr_->lkey : 0};
  }

  Window expose(const std::byte* data) const override {
    return {reinterpret_cast<uintptr_t>(data), mr_ ? mr_->rkey : 0};
  }

  Status deposit(std::byte* to, const std::byte* from, uint32_t size) const override {
    return onGpu() && size > 0 ? loopback_->write(expose(to), from, size) : Region::deposit(to, from, size);
  }

  Status flush(const std::byte* data) const override {
    return onGpu() && flushes_ ? loopback_->read(expose(data)) : Status();
  }

  Result<uint64_t> startFlush(const std::byte* data) const override {
    return onGpu() && flushes_ ? loopback_->startRead(expose(data)) : uint64_t{0};
  }

 private:
  std::shared_ptr<ibv_mr> mr_;
  Loopback* loopback_;
  bool flushes_;
};

}  // namespace braid::verbs
