// The numbers that ranks put in, and what must come out. They differ by rank, position and salt.
#pragma once

#include "tools/try/messages.h"
#include "tools/try/rank/tensor.h"

namespace braid::tools::rig {

class Values {
 public:
  // Stands for the reduction over all ranks where a rank is asked for.
  static constexpr int kReduced = -1;

  // `tensor` is null unless the inputs come from it.
  Values(const Operation& operation, int ranks, uint32_t salt, const Tensor* tensor);

  // Writes the elements of `source` from index `first` on.
  void write(int source, size_t first, size_t count, char* elements) const;
  // Adds those that are wrong to `mismatch`, where the first of `elements` has the index `reportedAs`.
  void compare(int source, size_t first, size_t count, const char* elements, size_t reportedAs,
               Mismatch& mismatch) const;

 private:
  struct Expected {
    double value;
    double tolerance = 0;
  };

  bool isPlainFloatSum() const;
  void writePlainFloats(int source, size_t first, size_t count, char* elements) const;
  void writeRandomBytes(int source, size_t first, size_t count, char* elements) const;
  size_t sliceOf(int rank) const;
  template <class T, class Note>
  void compareTensorSums(size_t first, size_t count, const char* elements, const Note& note) const;
  double slack() const;
  double inputOf(int rank, size_t index) const;
  double randomInput(uint64_t bits) const;
  Expected expectedOf(int source, size_t index) const;

  Operation operation_;
  const TypeTraits& type_;
  int ranks_;
  uint32_t salt_;
  const Tensor* tensor_;
};

double elementAt(Type type, const char* element);

}  // namespace braid::tools::rig
