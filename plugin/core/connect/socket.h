// TCP as handshakes and control sockets see it. They make no system call themselves, so the simulator runs
// them as they are.
#pragma once

#include "plugin/core/peer/routes.h"

namespace braid {

// No call blocks.
class Socket {
 public:
  virtual ~Socket() = default;

  // These give 0 if they would block. The end of the stream is a failure.
  virtual Result<size_t> send(std::span<const std::byte> bytes) = 0;
  virtual Result<size_t> receive(std::span<std::byte> room) = 0;
  // As receive(), but cheaper on a socket that is asked all the time and mostly has nothing.
  virtual Result<size_t> poll(std::span<std::byte> room) { return receive(room); }

  // With `probing`, and until a call without it, the peer's kernel is asked every second.
  virtual Health health(bool probing) = 0;
  virtual void probeWhenIdleFor(std::chrono::seconds /*idle*/) {}
  // Whether the peer's kernel has all that was sent.
  virtual bool isAcknowledged() = 0;
  virtual void resetOnClose() = 0;

  // The acceptor need not hear of its input any more.
  virtual void endHandshake() {}
  // For a lane to own.
  virtual Fd release() = 0;
};

// Its calls are safe from any thread.
class Sockets {
 public:
  virtual ~Sockets() = default;

  // Only starts connecting: the outcome shows in send().
  virtual Result<std::unique_ptr<Socket>> connect(const Route& route) = 0;
  // Where the process listens, for each rail of a device.
  virtual Result<RailList> railListOf(const Device& device) = 0;
};

}  // namespace braid
