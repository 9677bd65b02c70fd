// One rank's buffers: fills them, runs a collective on them and checks every element.
#pragma once

#include <array>
#include <deque>

#include "tools/try/rank/nccl_api.h"
#include "tools/try/rank/values.h"

namespace braid::tools::rig {

struct Membership {
  Comm* comm = nullptr;
  int rank = 0;
  int ranks = 0;
};

class Workload {
 public:
  Workload(const Setup& setup, int gpu);

  void prepare(const Operation& operation, const Membership& member, uint32_t salt);
  void enqueue(const NcclApi& nccl, const Operation& operation, const Membership& member,
               Stream& stream) const;
  Mismatch check(const Operation& operation, const Membership& member) const;
  uint64_t digest(const Operation& operation, const Membership& member) const;

  std::array<char*, 2> buffers() const { return {send_, receive_}; }
  size_t bufferBytes() const { return bufferBytes_; }

 private:
  // Device pointers, and counts of elements.
  struct Placement {
    char* input;
    size_t inputs;
    char* output;
    size_t outputs;
  };

  Placement place(const Operation& operation, const Membership& member) const;
  Values valuesOf(const Operation& operation, const Membership& member) const;

  size_t bufferBytes_;
  char* send_;
  char* receive_;
  std::deque<Tensor> tensors_;
  uint32_t salt_ = 0;
};

}  // namespace braid::tools::rig
