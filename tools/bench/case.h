// What is measured. A case's name is also its definition: KIND[-SIZE][-xCONNECTIONS][-idleCONNECTIONS].
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace braid::bench {

// NCCL's proxy keeps this many requests open on a connection.
inline constexpr int kDepth = 8;

inline constexpr size_t kMaxMessageBytes = size_t{256} << 20;
inline constexpr size_t kMaxBufferBytes = size_t{4} << 30;
inline constexpr int kMaxConnections = 1024;

enum class Kind { kLatency, kThroughput, kSetUp };

std::string_view kindName(Kind kind);

// A connection is one send comm and one receive comm on each rank.
struct Case {
  Kind kind = Kind::kLatency;
  size_t bytes = 8;
  int connections = 1;
  int idleConnections = 0;

  std::string name() const;
  // Throws std::invalid_argument past a limit.
  void validate() const;
  bool operator==(const Case&) const = default;
};

// Throws std::invalid_argument.
Case parseCase(std::string_view name);

// No names give every standard case, and a bare kind gives those of that kind.
std::vector<Case> selectCases(const std::vector<std::string>& names);

}  // namespace braid::bench
