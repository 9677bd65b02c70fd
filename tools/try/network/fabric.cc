#include "tools/try/network/fabric.h"

#include <bit>
#include <cerrno>
#include <chrono>
#include <mutex>

#include "tools/try/fatal.h"

namespace braid::tools::rig {

Nanoseconds Fabric::now() {
  return std::chrono::steady_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
}

void Fabric::configure(const LinkShape& shape) {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&mutex_, &attributes);
  pthread_mutexattr_destroy(&attributes);
  model_.configure(shape, now());
}

std::optional<int> Fabric::listenerOn(uint16_t port) const {
  const int entry = listeners_[port];
  return entry == 0 ? std::nullopt : std::optional(entry - 1);
}

// A node that was killed must not stop the others.
void Fabric::lock() {
  if (pthread_mutex_lock(&mutex_) == EOWNERDEAD) pthread_mutex_consistent(&mutex_);
}

void Fabric::unlock() {
  uint64_t nodes = model_.takeNews(now() + kLongestNap);
  pthread_mutex_unlock(&mutex_);
  for (; nodes != 0; nodes &= nodes - 1) hostBell(std::countr_zero(nodes)).ring();
}

int Fabric::addStream(int fromNode, uint16_t fromPort, int toNode, uint16_t toPort) {
  int end = 0;
  while (ends_[end].state != State::kClosed || ends_[end + 1].state != State::kClosed) {
    end += 2;
    if (end == LinkModel::kMaxFlows) fatal("the slow network has no room for another connection");
  }
  endsEverUsed_ = std::max(endsEverUsed_, end + 2);
  const auto open = [&](int which, State state, uint16_t port, int node, int peer) {
    ends_[which].state = state;
    ends_[which].port = port;
    ends_[which].read = 0;
    model_.open(which, node, peer);
  };
  open(end, State::kOpen, fromPort, fromNode, toNode);
  open(end + 1, State::kUnaccepted, toPort, toNode, fromNode);
  return end;
}

std::optional<int> Fabric::acceptStream(uint16_t fromPort, uint16_t toPort) {
  const std::lock_guard guard(*this);
  for (int end = endsEverUsed_ - 1; end > 0; end -= 2) {
    if (ends_[end].state == State::kUnaccepted && ends_[end].port == toPort &&
        ends_[end - 1].port == fromPort) {
      ends_[end].state = State::kOpen;
      return end;
    }
  }
  return std::nullopt;
}

void Fabric::closeEnd(int end) {
  const std::lock_guard guard(*this);
  ends_[end].state = State::kClosed;
}

void Fabric::noteSent(int end, size_t bytes) {
  const std::lock_guard guard(*this);
  model_.write(end, bytes, now());
}

Fabric::Inbox Fabric::inbox(int end) {
  const std::lock_guard guard(*this);
  model_.advance(now());
  return {model_.arrived(end ^ 1) - ends_[end].read, model_.isInFlight(end ^ 1)};
}

uint64_t Fabric::arrived(int end) {
  const std::lock_guard guard(*this);
  model_.advance(now());
  return model_.arrived(end);
}

Nanoseconds Fabric::nextArrival(int node) {
  const std::lock_guard guard(*this);
  model_.advance(now());
  return model_.nextArrival(node);
}

}  // namespace braid::tools::rig
