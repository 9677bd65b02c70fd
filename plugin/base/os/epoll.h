#pragma once

#include <sys/epoll.h>

#include <span>

#include "plugin/base/os/fd.h"

namespace braid {

// An epoll set. Its calls are safe from any thread.
class Epoll {
 public:
  Epoll();

  // Why the set could not be made.
  const Status& status() const { return status_; }

  Status add(int descriptor, uint32_t events, uint64_t key);
  // Starts watching a descriptor, or changes how.
  Status watch(int descriptor, uint32_t events, uint64_t key);
  void forget(int descriptor);

  std::span<const epoll_event> wait(std::span<epoll_event> room, int timeoutMs);

 private:
  Fd set_;
  Status status_;
};

}  // namespace braid
