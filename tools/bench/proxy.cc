#include "tools/bench/proxy.h"

#include <algorithm>

namespace braid::bench {
namespace {

constexpr size_t kIdleMessageBytes = 8;

}  // namespace

std::vector<Handle> Proxy::listen(int count) {
  std::vector<Handle> handles(count);
  for (Handle& handle : handles) listeners_.push_back(net_.listen(handle));
  return handles;
}

void Proxy::connect(std::vector<Handle> peerHandles, int busyCount, size_t messageBytes) {
  const size_t count = listeners_.size();
  std::vector<void*> sendComms(count);
  std::vector<void*> recvComms(count);
  for (size_t missing = 2 * count; missing > 0;) {
    const size_t missingBefore = missing;
    for (size_t i = 0; i < count; ++i) {
      if (!sendComms[i]) {
        sendComms[i] = net_.connect(peerHandles[i]);
        if (sendComms[i]) --missing;
      }
      if (recvComms[i]) continue;
      recvComms[i] = net_.accept(listeners_[i]);
      if (!recvComms[i]) continue;
      net_.closeListen(listeners_[i]);
      --missing;
    }
    pauseUnless(missing < missingBefore);
  }

  busyCount_ = busyCount;
  connections_.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    const bool isBusy = i < busyCount_;
    const auto shapeFrom = [&](int rank) {
      return StreamShape{2 * i + rank, isBusy ? messageBytes : kIdleMessageBytes, isBusy ? kDepth : 1};
    };
    connections_.push_back(
        {{net_, sendComms[i], shapeFrom(rank_)}, {net_, recvComms[i], shapeFrom(1 - rank_)}});
    if (!isBusy) connections_.back().receiver.postUpTo(1);
  }
}

bool Proxy::sweep() {
  bool moved = false;
  for (Connection& connection : connections_) {
    moved |= connection.sender.step(coverage_);
    moved |= connection.receiver.step(coverage_);
  }
  return moved;
}

void Proxy::settle() {
  sweepUntil([&] { return std::ranges::all_of(busy(), &Connection::isSettled); });
}

void Proxy::beginPhase(Coverage coverage) {
  // Set first: the peer may start sending as soon as it has the marks.
  coverage_ = coverage;
  for (Connection& connection : busy()) connection.sender.mark(1);
  settle();
}

void Proxy::drain() {
  for (auto& [sender, receiver] : busy()) receiver.postUpTo(sender.messages() + sender.marks() + 1 + kDepth);
  beginPhase(Coverage::kEveryByte);
  for (Connection& connection : busy()) connection.sender.mark(kDepth);
  for (Connection& idle : std::span(connections_).subspan(busyCount_)) idle.sender.sendUpTo(1);
  sweepUntil([&] { return std::ranges::all_of(connections_, &Connection::isSettled); });
}

void Proxy::closeReceivers() {
  for (Connection& connection : connections_) net_.closeRecv(connection.receiver.release());
}

uint64_t Proxy::closeSenders() {
  uint64_t bytes = 0;
  for (Connection& connection : connections_) {
    bytes += connection.sender.bytes();
    net_.closeSend(connection.sender.release());
  }
  return bytes;
}

}  // namespace braid::bench
