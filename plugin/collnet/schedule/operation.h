// What the members of a group do together, and how it is cut up.
#pragma once

#include <algorithm>
#include <array>
#include <string>

#include "plugin/base/util/status.h"
#include "plugin/collnet/kernels/reduction.h"

namespace braid::collnet {

// Covers the set-up, the admission to a reducer, the records, and how operations are cut and routed.
inline constexpr uint16_t kVersion = 1;

inline constexpr int kMaxMembers = 4096;
inline constexpr uint64_t kMaxOperationBytes = uint64_t{1} << 30;

// Bytes of an operation's window.
struct Range {
  size_t begin = 0;
  size_t end = 0;

  size_t size() const { return end - begin; }
  bool empty() const { return begin == end; }
  Range operator&(Range other) const {
    const size_t first = std::max(begin, other.begin);
    return {first, std::max(first, std::min(end, other.end))};
  }
  // One of `count` parts of nearly equal size. No cut splits an element or a cache line.
  Range share(size_t index, size_t count) const;
};

// Members with consecutive ranks.
struct Team {
  int first;
  int size;
};

// kLeave is a worker's last word to a reducer.
enum class Collective : uint8_t { kAllReduce = 1, kAllGather = 2, kReduceScatter = 3, kLeave = 4 };

// Equal on all members. For all-gather and reduce-scatter, picture one block of `bytesPerRank` for each
// member, end to end: the operation covers a window of `bytes` from `offset`.
struct Operation {
  Collective collective{};
  DataType type{};
  Operator op{};
  std::array<uint8_t, 5> unused{};
  uint64_t bytesPerRank = 0;
  uint64_t offset = 0;
  uint64_t bytes = 0;

  Status check(int members) const;
  std::string text() const;

  // Where some member of the team has input, and where one needs the result.
  Range suppliedBy(Team team) const;
  Range wantedBy(Team team) const;

  bool operator==(const Operation&) const = default;
};

// A part of an operation that travels on its own, so that large ones are pipelined in bounded memory.
struct Slice {
  Operation operation;
  size_t begin;

  Range range(size_t sliceBytes) const {
    return {begin, std::min<size_t>(begin + sliceBytes, operation.bytes)};
  }
};

}  // namespace braid::collnet
