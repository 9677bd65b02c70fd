// One operation with seeded inputs for every member, and the results that they must get.
#pragma once

#include "plugin/collnet/schedule/operation.h"

namespace braid::test {

using collnet::Collective;
using collnet::DataType;
using collnet::Operation;
using collnet::Operator;
using Bytes = std::vector<std::byte>;

Operation allReduce(size_t bytes, DataType type = DataType::kUint32, Operator op = Operator::kSum);
Operation allGather(size_t bytesPerRank, size_t offset, size_t bytes);
Operation reduceScatter(size_t bytesPerRank, size_t offset, size_t bytes, DataType type = DataType::kUint32);

// A member's memory for one exercise.
struct Desk {
  Bytes memory;
  size_t input;
  size_t output;
};

class Exercise {
 public:
  // Beyond 16 members, and if they shall be `compressible`, fp16 inputs are whole numbers whose sum is exact
  // in fp32, in any order.
  Exercise(const Operation& operation, int members, bool inPlace = false, bool compressible = false);

  const Operation& operation() const { return operation_; }
  Desk deskOf(int rank) const;
  // Whether the output is right and no other byte has changed.
  bool solvedAt(int rank, const Desk& desk) const;

 private:
  std::pair<size_t, size_t> blockOf(int rank) const;

  Operation operation_;
  bool inPlace_;
  std::vector<Bytes> inputs_;  // each as large as the window
  Bytes result_;
};

}  // namespace braid::test
