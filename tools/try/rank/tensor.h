// One of the user's files as a rank sees it: values that go round and round, in memory that all ranks share.
#pragma once

#include <string>

namespace braid::tools::rig {

class Tensor {
 public:
  explicit Tensor(const std::string& path);
  ~Tensor();
  Tensor(const Tensor&) = delete;
  Tensor& operator=(const Tensor&) = delete;

  size_t bytes() const { return bytes_; }
  // Goes on from the start wherever it passes the end.
  void read(size_t offset, size_t bytes, char* destination) const;

 private:
  size_t bytes_;
  char* values_;
};

}  // namespace braid::tools::rig
