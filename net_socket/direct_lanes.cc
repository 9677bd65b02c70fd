#include "net_socket/direct_lanes.h"

#include <sys/epoll.h>

#include "net_socket/late_acks.h"
#include "net_socket/stream_reader.h"
#include "plugin/base/net/tcp.h"
#include "plugin/base/net/tcp_health.h"
#include "plugin/base/os/idle_gate.h"

namespace braid::socket {
namespace {

// The kernel's own tuning may stay below a sender's credit, which then waits for the window.
constexpr uint32_t kFramesOfABusyStream = 16;
constexpr int kBusyReceiveBytes = 2 << 20;

class SocketLane : public Lane {
 public:
  explicit SocketLane(Fd socket) : socket_(std::move(socket)) {}

  Health health(Attention attention, Time /*now*/) override {
    return keepalive_.health(socket_, attention == Attention::kProbing);
  }
  void abandon() override { tcp::resetOnClose(socket_); }
  uint32_t retransmits() override { return tcp::retransmits(socket_); }
  size_t backlog() override { return tcp::backlog(socket_); }

 protected:
  Fd socket_;

 private:
  tcp::Keepalive keepalive_;
};

class WritingLane final : public SocketLane {
 public:
  WritingLane(Fd socket, const WriterOptions& options) : SocketLane(std::move(socket)), writer_(options) {}

  Result<size_t> send(std::span<const Frame> frames) override {
    if (!gate_.worthTrying()) return size_t{0};
    auto progress = writer_.write(socket_, frames);
    BRAID_TRY(progress.status());
    gate_.record(progress->bytes > 0);
    taken_ += progress->frames;
    return progress->frames;
  }

  uint64_t settled() override { return taken_; }
  void countIn(WireCounters& counters) override { writer_.countIn(counters); }
  void rest() override { writer_.releaseMemory(); }

  Status poll(LaneSink& /*sink*/) override {
    writer_.watchLink(socket_);
    return {};
  }

 private:
  IdleGate gate_{socket_, EPOLLOUT};
  StreamWriter writer_;
  uint64_t taken_ = 0;
};

class ReadingLane final : public SocketLane {
 public:
  using SocketLane::SocketLane;

  Result<size_t> send(std::span<const Frame> /*frames*/) override { return wrongDirection(); }
  uint64_t settled() override { return 0; }
  void countIn(WireCounters& counters) override { reader_.countIn(counters); }

  Status poll(LaneSink& sink) override {
    if (!reader_.holdsFrames() && !gate_.worthTrying()) return {};
    const uint32_t framesBefore = reader_.frames();
    auto moved = reader_.read(socket_, sink);
    BRAID_TRY(moved.status());
    gate_.record(*moved);
    if (framesBefore < kFramesOfABusyStream && reader_.frames() >= kFramesOfABusyStream)
      tcp::growReceiveBuffer(socket_, kBusyReceiveBytes);
    acks_.note(socket_, reader_.frames() - framesBefore, *moved);
    return {};
  }

  void rest() override {
    reader_.releaseMemory();
    gate_.park();
  }

 private:
  IdleGate gate_{socket_, EPOLLIN};
  StreamReader reader_;
  LateAcks acks_;
};

}  // namespace

std::unique_ptr<Lane> directWritingLane(Fd socket, const WriterOptions& options) {
  return std::make_unique<WritingLane>(std::move(socket), options);
}
std::unique_ptr<Lane> directReadingLane(Fd socket) {
  return std::make_unique<ReadingLane>(std::move(socket));
}

}  // namespace braid::socket
