// A sequence of moves over fixed links: what one group of GPU threads does for one work item.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "tools/try/kernel/arithmetic.h"
#include "tools/try/kernel/link.h"
#include "tools/try/kernel/progress.h"

namespace braid::tools::rig {

using Links = std::vector<Link>;

// Reduces `input` and what arrives, then stores the result in `output` and sends it on.
// An empty move still takes its steps, or the proxy would wait for ever.
struct Move {
  bool receives = true;
  bool sends = true;
  const char* input = nullptr;  // Either may be null.
  char* output = nullptr;
  char* place = nullptr;  // Where the piece lies in the caller's output, for direct links.
  size_t bytes = 0;
  int link = -1;  // Which of the lane's links it uses, if not all.
  // Under Simple, several moves may share a slot.
  size_t slotOffset = 0;
  bool endsStep = true;
};

class Lane {
 public:
  Lane(Protocol protocol, Links from, Links to, Combine combine = nullptr);

  // The Simple rings send each chunk as two slices of two steps.
  void sliceChunks(size_t elementBytes, size_t slotBytes);
  void add(const Move& chunk);
  // Memory for moves to use, which lasts as long as the lane. A lane has one such piece.
  char* allocate(size_t bytes);

  Progress advance();
  bool isDirect() const;

 private:
  void begin();
  std::span<Link> sourcesOf(const Move& move);
  std::span<Link> sinksOf(const Move& move);
  bool isReady(const Move& move);
  const char* gather(const Move& move, char* target);
  void perform(const Move& move);

  Protocol protocol_;
  Links from_;
  Links to_;
  Combine combine_;
  std::unique_ptr<char[]> memory_;
  uint64_t stepsPerMove_ = 1;
  size_t sliceUnit_ = 0;
  size_t minSlice_ = 0;
  std::vector<Move> moves_;
  size_t next_ = 0;
  bool begun_ = false;
};

}  // namespace braid::tools::rig
