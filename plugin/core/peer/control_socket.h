#pragma once

#include <unordered_map>

#include "plugin/base/util/quick_lock.h"
#include "plugin/core/connect/socket.h"

namespace braid {

class ReturnReader;

// What all connections from one process to another share on one route. The sender dials it, and after the
// handshake only the receiver writes. It carries the return lanes, and its keepalive probes the path for all.
//
// A socket that gets input after its process has ended is reset, and drops what it has not sent. Since data
// and reports have a socket each, whatever the kernel has taken arrives, as on stock NCCL. And since Braid
// itself ends a control socket only by a reset, an orderly close means that the process has ended.
//
// Its calls are safe from any thread.
class ControlSocket : public std::enable_shared_from_this<ControlSocket> {
 public:
  ControlSocket(std::unique_ptr<Socket> socket, uint32_t number, Duration peerTimeout);

  uint32_t number() const { return number_; }

  // The receiver's first words.
  void answer(const Hello& hello);

  // The two ends of a return lane. The sender numbers it, and the receiver's end announces itself.
  std::unique_ptr<ReturnReader> openReader();
  std::unique_ptr<Lane> openWriter(uint32_t lane);

  // For the background thread. It gives why the socket has ended, once it has.
  Status onTick(Time now);

  // As the kernel last told it.
  Health lastHealth();

  // It gets no new lanes, because it has ended or one has failed to join.
  bool isRetired() const { return retired_; }
  void retire() { retired_ = true; }
  // The other end is known to be gone.
  void abort(const Status& cause);

 private:
  friend class ReturnReader;
  friend class ReturnWriter;

  void read();
  Status deliver(const wire::ControlHeader& header, std::span<const std::byte> frame);
  void write(const wire::ControlHeader& header, const std::byte* payload = nullptr);
  void flush();
  Health health(Attention attention, Time now);
  void end(const Status& cause);

  const uint32_t number_;
  std::atomic<bool> retired_{false};
  QuickLock mutex_;
  std::unique_ptr<Socket> socket_;  // null once it has ended
  Status ending_;

  std::unordered_map<uint32_t, ReturnReader*> readers_;
  uint32_t lastLane_ = 0;
  uint64_t reads_ = 0;
  size_t buffered_ = 0;
  std::array<std::byte, 8192> input_;

  std::vector<std::byte> output_;
  uint64_t flushedBytes_ = 0;

  Health health_;
  Time inspectedAt_{};
  Time probeUntil_{};
};

// The sender's end of a return lane.
class ReturnReader final : public Lane {
 public:
  ReturnReader(std::shared_ptr<ControlSocket> control, uint32_t number);
  ~ReturnReader() override;

  uint32_t number() const { return number_; }
  // True once the receiver's end has announced itself, which proves that the control socket still works.
  Result<bool> hasJoined();

  Result<size_t> send(std::span<const Frame> /*frames*/) override { return size_t{0}; }
  uint64_t settled() override { return 0; }
  Status poll(LaneSink& sink) override;
  Health health(Attention attention, Time now) override;

 private:
  friend class ControlSocket;

  Status deliverTo(LaneSink& sink);
  const Status& ending() const { return ending_.ok() ? control_->ending_ : ending_; }

  const std::shared_ptr<ControlSocket> control_;
  const uint32_t number_;
  // The control socket's lock guards these.
  std::vector<std::byte> frames_;
  bool joined_ = false;
  Status ending_;
  uint64_t readsSeen_ = 0;
  uint32_t emptyPolls_ = 0;
};

}  // namespace braid
