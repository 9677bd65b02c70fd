// What one process does for one slice: stages of sending, receiving and combining. Plans do no I/O.
#pragma once

#include <vector>

#include "plugin/collnet/schedule/operation.h"

namespace braid::collnet {

struct Registration;

// Bytes in registered memory.
struct Piece {
  std::byte* data = nullptr;
  size_t size = 0;
  const Registration* registration = nullptr;
};

// Memory that holds a range of the window, perhaps in a wider type.
struct View {
  Range range;
  std::byte* data = nullptr;
  const Registration* registration = nullptr;
  size_t widening = 1;

  // Only what the view holds of `wanted`.
  Piece operator[](Range wanted) const {
    const Range held = wanted & range;
    if (held.empty()) return {};
    return {data + (held.begin - range.begin) * widening, held.size() * widening, registration};
  }
};

// A member's own memory for an operation.
struct Buffers {
  View input;
  View output;
};

// Hands out memory that lasts as long as the slice. If `used` ends up too large, the plan is dropped unrun.
struct Scratch {
  std::byte* start;
  const Registration* registration;
  size_t used = 0;

  View take(Range range, size_t widening = 1) {
    std::byte* data = start + used;
    used += (range.size() * widening + 63) / 64 * 64;
    return {range, data, registration, widening};
  }
};

// The channels that a stage uses. Each carries one piece of every slice, even an empty one, so that members
// which disagree find out.
struct Wiring {
  std::vector<size_t> sendsTo;
  std::vector<size_t> receivesFrom;
};

// The sends start when the stage before has ended. The copy and then the fold follow the last receive.
struct Stage {
  std::vector<Piece> sends;  // in the order of the wiring, as are the receives
  std::vector<Piece> receives;
  Piece copyFrom;
  std::byte* copyTo = nullptr;
  std::vector<const std::byte*> foldInputs;
  Piece foldOutput;
  Reduction reduction{};
  bool foldOverwritesSends = false;

  void combine() const;
};

inline constexpr size_t kMaxStages = 6;

// Reused from slice to slice, so that its vectors stop allocating.
struct Plan {
  std::array<Stage, kMaxStages> stages;
  size_t stageCount = 0;

  Stage& addStage();
};

// One process's part in a way of doing operations.
class Schedule {
 public:
  virtual ~Schedule() = default;

  virtual std::vector<Wiring> wiring() const = 0;
  virtual size_t sliceBytes() const = 0;
  // Enough for several slices at once.
  virtual size_t scratchBytes() const = 0;
  // Adds a stage for each of the first few wirings.
  virtual void plan(const Slice& slice, const Buffers& buffers, Scratch& scratch, Plan& plan) const = 0;
};

}  // namespace braid::collnet
