// A sequence of moves over fixed links: what one group of GPU threads does for one work item.
#pragma once

#include <vector>

#include "tools/try/kernel/link.h"
#include "tools/try/kernel/progress.h"

namespace braid::tools::rig {

using Links = std::vector<Link>;

// Sums `input` and what arrives, then stores the result in `output` and sends it on.
// An empty move still takes its steps, or the proxy would wait for ever.
struct Move {
  bool receives = true;
  bool sends = true;
  const char* input = nullptr;  // Either may be null.
  char* output = nullptr;
  char* place = nullptr;  // Where the piece lies in the caller's output, for direct links.
  size_t bytes = 0;
};

class Lane {
 public:
  Lane(Protocol protocol, Links from, Links to);

  // The Simple rings send each chunk as two slices of two steps.
  void sliceChunks(size_t elementBytes, size_t slotBytes);
  void add(const Move& chunk);

  Progress advance();
  bool isDirect() const;

 private:
  void begin();
  bool isReady(const Move& move) const;
  const char* gather(const Move& move, char* target) const;
  void perform(const Move& move);

  Protocol protocol_;
  Links from_;
  Links to_;
  uint64_t stepsPerMove_ = 1;
  size_t sliceUnit_ = 0;
  size_t leastSlice_ = 0;
  std::vector<Move> moves_;
  size_t next_ = 0;
  bool begun_ = false;
};

}  // namespace braid::tools::rig
