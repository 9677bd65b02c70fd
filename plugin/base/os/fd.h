#pragma once

#include <cerrno>
#include <utility>

#include "plugin/base/os/process.h"
#include "plugin/base/util/status.h"

namespace braid {

// An owned descriptor that a forked child does not keep. A data loader's copy of a socket would hide the
// death of its parent from every peer.
class Fd {
 public:
  Fd() = default;
  Fd(Fd&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(number_, other.number_);
    other.close();
    return *this;
  }
  ~Fd() { close(); }

  // `call` returns a descriptor, or -1 and sets errno.
  template <class Call>
  static Result<Fd> open(const char* action, Call call) {
    auto lock = holdOffFork();
    const int number = call();
    if (number < 0) {
      const int error = errno;
      return Status::fromErrno(action, error);
    }
    Fd owner(number);
    lock.unlock();
    return owner;
  }

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }
  void close();

  // For the child's side of a fork.
  static void closeInherited();

 private:
  explicit Fd(int number);

  int number_ = -1;
};

// How many descriptors the process may have.
size_t descriptorLimit();

// Each doubling of a threaded process's descriptor table stalls it for milliseconds. This grows it in one go.
void makeRoomForDescriptors();

}  // namespace braid
