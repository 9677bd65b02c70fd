#include "tools/try/rank/tensor.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <filesystem>

#include "tools/common/descriptor.h"

namespace braid::tools::rig {

Tensor::Tensor(const std::string& path) : bytes_(std::filesystem::file_size(path)) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  void* mapped = mmap(nullptr, bytes_, PROT_READ, MAP_SHARED, file.get(), 0);
  if (mapped == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "cannot map " + path);
  values_ = static_cast<char*>(mapped);
}

Tensor::~Tensor() { munmap(values_, bytes_); }

void Tensor::read(size_t offset, size_t bytes, char* destination) const {
  for (offset %= bytes_; bytes > 0; offset = 0) {
    const size_t piece = std::min(bytes, bytes_ - offset);
    destination = std::copy_n(values_ + offset, piece, destination);
    bytes -= piece;
  }
}

}  // namespace braid::tools::rig
