// Plays the GPU's part of one launch, in steps that never block.
#pragma once

#include <vector>

#include "tools/try/kernel/planner.h"
#include "tools/try/kernel/work_stamps.h"

namespace braid::tools::rig {

// What it takes to read the launches of one build of NCCL.
struct Program {
  KernelLayout layout;
  FunctionTable functions;  // Empty if launches are to do nothing.
};

class Kernel {
 public:
  Kernel(const Program& program, std::vector<char> arguments);

  Progress advance();
  const Played& played() const { return played_; }

 private:
  struct Work {
    Function function;
    std::vector<char> item;
    bool joinsPrevious;  // The sends and receives of a batch run side by side.

    bool isSendRecv() const { return function.pattern == Pattern::kSendRecv; }
  };
  // Channels run side by side, and each takes its work in order.
  struct Channel {
    Planner planner;
    WorkStamps stamps;
    std::vector<Work> work;
    size_t completedWork = 0;
    size_t nextWork = 0;
    std::vector<Lane> lanes;
  };

  void begin();
  std::vector<Work> readWork(int channelId, const char* batch) const;
  std::vector<char> readItem(uint32_t offset, size_t bytes) const;
  void planNext(Channel& channel);
  Progress advance(Channel& channel);

  const Program& program_;
  std::vector<char> arguments_;
  const char* comm_ = nullptr;
  const uint32_t* abortFlag_ = nullptr;
  std::vector<Channel> channels_;
  Played played_;
};

}  // namespace braid::tools::rig
