#include "plugin/quorum/link.h"

#include <cstring>

#include "plugin/base/net/tcp.h"

namespace braid::quorum {
namespace {

constexpr Duration kRedialPause = std::chrono::milliseconds(50);
constexpr int kMaxFailures = 100;

// Until the socket takes no more, since its readiness is reported only when it changes.
Status sendFrom(const Fd& socket, std::span<const std::byte> bytes, size_t& sent) {
  while (sent < bytes.size()) {
    auto taken = tcp::sendSome(socket, bytes.subspan(sent));
    if (!taken.ok() || *taken == 0) return taken.status();
    sent += *taken;
  }
  return {};
}

}  // namespace

void Link::open(Epoll& epoll, Time now) {
  if (over_ || progress_.watched || now < nextDial_) return;
  if (!socket_) {
    auto socket = dial_();
    if (!socket.ok()) return handle(socket.status());
    socket_ = std::move(*socket);
  }
  progress_.watched = true;
  handle(epoll.watch(socket_.get(), EPOLLIN | EPOLLOUT | EPOLLET, 0));
}

void Link::read(Ballot& ballot) {
  if (socket_ && !over_) handle(receive(ballot));
}

void Link::write(const Ballot& ballot) {
  if (socket_ && !over_) handle(send(ballot));
}

const Hello* Link::refusal() const {
  const Hello* answer = progress_.answer.hello();
  return answer != nullptr && answer->kind == Hello::Kind::kDeclined ? answer : nullptr;
}

Status Link::receive(Ballot& ballot) {
  if (hello_ != nullptr) {
    auto whole =
        progress_.answer.read([&](std::span<std::byte> room) { return tcp::receiveSome(socket_, room); });
    if (!whole.ok() || !*whole) return whole.status();
    over_ = progress_.answer.hello()->kind != Hello::Kind::kAccepted;
  }
  std::vector<std::byte>& received = progress_.received;
  while (!over_ && !progress_.heardOutcome) {
    std::array<std::byte, 256 * sizeof(Fact)> room;
    auto bytes = tcp::receiveSome(socket_, room);
    if (!bytes.ok() || *bytes == 0) return bytes.status();
    received.insert(received.end(), room.begin(), room.begin() + *bytes);
    auto next = received.begin();
    for (Fact fact{}; received.end() - next >= ptrdiff_t{sizeof fact}; next += sizeof fact) {
      std::memcpy(&fact, &*next, sizeof fact);
      ballot.learn(fact);
      progress_.heardOutcome |= fact.kind == Fact::Kind::kOutcome;
    }
    received.erase(received.begin(), next);
  }
  return {};
}

Status Link::send(const Ballot& ballot) {
  if (hello_ != nullptr) {
    BRAID_TRY(sendFrom(socket_, hello_->encode(), progress_.helloSent));
    if (progress_.answer.hello() == nullptr) return {};
  }
  const auto facts = std::as_bytes(ballot.facts());
  BRAID_TRY(sendFrom(socket_, facts, progress_.factBytesSent));
  // Nothing follows the peer's outcome, so closing now resets nothing.
  over_ = progress_.heardOutcome && progress_.factBytesSent == facts.size();
  return {};
}

void Link::handle(const Status& status) {
  if (status.ok()) return;
  socket_.close();
  progress_ = {};
  nextDial_ = Clock::now() + kRedialPause;
  over_ = !dial_ || ++failures_ > kMaxFailures;
}

}  // namespace braid::quorum
