#pragma once

#include <functional>

#include "plugin/base/os/epoll.h"
#include "plugin/core/wire/hello.h"
#include "plugin/quorum/ballot.h"

namespace braid::quorum {

// A socket over which two processes tell each other all facts of a ballot, until both know the outcome.
// No call blocks.
class Link {
 public:
  using Dial = std::function<Result<Fd>()>;

  explicit Link(Fd accepted) : socket_(std::move(accepted)) {}
  // It dials again after a failure. With a hello, it expects one in answer.
  Link(Dial dial, const Hello* hello) : dial_(std::move(dial)), hello_(hello) {}

  // Dials if that is due, and has `epoll` report the socket.
  void open(Epoll& epoll, Time now);
  void read(Ballot& ballot);
  void write(const Ballot& ballot);

  bool isOver() const { return over_; }
  // The peer's answer, if its tuner differs.
  const Hello* refusal() const;

 private:
  Status receive(Ballot& ballot);
  Status send(const Ballot& ballot);
  void handle(const Status& status);

  struct Progress {
    bool watched = false;
    size_t helloSent = 0;
    HelloReader answer;
    size_t factBytesSent = 0;
    std::vector<std::byte> received;  // less than a fact between calls
    bool heardOutcome = false;
  };

  Fd socket_;
  Dial dial_;
  const Hello* hello_ = nullptr;
  Progress progress_;
  Time nextDial_{};
  int failures_ = 0;
  bool over_ = false;
};

}  // namespace braid::quorum
