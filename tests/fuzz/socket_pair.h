#pragma once

#include <sys/socket.h>

#include "plugin/base/os/fd.h"
#include "tests/fuzz/target.h"

namespace braid::fuzz {

class SocketPair {
 public:
  SocketPair() {
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0, "there are descriptors left");
    reading_ = std::move(*Fd::open("socketpair", [&] { return ends[0]; }));
    writing_ = std::move(*Fd::open("socketpair", [&] { return ends[1]; }));
  }

  const Fd& reading() const { return reading_; }
  // What does not fit is lost.
  void feed(std::string_view bytes) const { send(writing_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL); }
  void end() { writing_.close(); }

 private:
  Fd reading_;
  Fd writing_;
};

}  // namespace braid::fuzz
