// Sends without a further copy, by splicing pages into the socket through a pipe. The kernel may read them
// long after an abort and never says when it has stopped, so only Braid's own copies are spliced, never
// NCCL's buffers.
#pragma once

#include <sys/uio.h>

#include <span>

#include "plugin/base/os/fd.h"

namespace braid::socket {

// Below this, a copy is cheaper than the system calls.
inline constexpr size_t kMinZeroCopyBatchBytes = 24 << 10;
inline constexpr uint32_t kMinKeptBytes = 2 << 10;

// One stream's zero-copy sends.
class ZeroCopySender {
 public:
  explicit ZeroCopySender(bool wanted) : works_(wanted) {}

  // False once the memory, the kernel or a sandbox has refused. The caller then copies.
  bool works() const { return works_; }
  // As tcp::sendSome. It also gives 0 when it finds that zero-copy does not work.
  Result<size_t> sendSome(const Fd& socket, std::span<const iovec> vectors);

 private:
  bool works_;
  bool wasFull_ = false;
};

}  // namespace braid::socket
