#pragma once

#include <deque>

#include "net_ib/fabric/endpoint.h"
#include "plugin/base/os/pages.h"
#include "plugin/base/util/clock.h"

namespace braid::ofi {

struct Operation;

class OperationOwner {
 public:
  // The operation is free again on return.
  virtual void completed(const Operation& operation, const Completion& completion) = 0;

 protected:
  ~OperationOwner() = default;
};

// One posted send or receive. It outlives an owner that has gone.
struct Operation : fi_context2 {
  enum class Kind : uint8_t { kFree, kCellIn, kCellOut, kPieceIn, kPieceOut };

  Kind kind = Kind::kFree;
  OperationOwner* owner = nullptr;
  Range buffer;  // its own, if its pool has any
  Range piece;   // in NCCL's memory
  uint64_t tag = 0;
  uint32_t subject = 0;  // the slot of a piece that comes, or the chunk of one that goes
  Time expiry{};         // of a receive without an owner
};

// Operations with buffers of one size. It grows to the most that were ever in use, and hands out the one most
// recently returned, whose buffer is still in the cache.
class OperationPool {
 public:
  OperationPool(Endpoint& endpoint, size_t bufferBytes, size_t growth)
      : endpoint_(endpoint), bufferBytes_(bufferBytes), growth_(growth) {}

  size_t bufferBytes() const { return bufferBytes_; }
  std::deque<Operation>& all() { return all_; }

  Result<Operation*> take(Operation::Kind kind, OperationOwner* owner) {
    if (free_.empty()) [[unlikely]]
      BRAID_TRY(grow());
    Operation* operation = free_.back();
    free_.pop_back();
    operation->kind = kind;
    operation->owner = owner;
    return operation;
  }

  void giveBack(Operation* operation) {
    *operation = {.buffer = operation->buffer};
    free_.push_back(operation);
  }

 private:
  Status grow() {
    Range slab;
    if (bufferBytes_ > 0) {
      const Pages& pages = slabs_.emplace_back(bufferBytes_ * growth_);
      auto key = endpoint_.remember({pages.data(), pages.size(), MemoryKind::kHost});
      if (!key.ok()) slabs_.pop_back();
      BRAID_TRY(key.status());
      slab = *endpoint_.rangeIn(*key, pages.data(), pages.size());
    }
    for (size_t i = 0; i < growth_; ++i)
      free_.push_back(&all_.emplace_back(Operation{.buffer = slab.part(i * bufferBytes_, bufferBytes_)}));
    return {};
  }

  Endpoint& endpoint_;
  const size_t bufferBytes_;
  const size_t growth_;
  std::deque<Pages> slabs_;
  std::deque<Operation> all_;
  std::vector<Operation*> free_;
};

}  // namespace braid::ofi
