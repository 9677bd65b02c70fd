// Framed control messages on a stream socket, between a host and its ranks and between two hosts.
// A frame is a type byte, a 32-bit big-endian length and the body.
#pragma once

#include <poll.h>

#include <span>
#include <string>
#include <string_view>

#include "tools/bench/trial.h"
#include "tools/common/descriptor.h"

namespace braid::bench {

using tools::Descriptor;

inline constexpr size_t kMaxFrameBytes = 256 << 10;

enum class FrameType : uint8_t { kHost = 1, kTrial, kForPeerRank, kResult, kFailure, kEnd };

struct Frame {
  FrameType type;
  std::string body;
};

// Returns false if nothing happened before the deadline.
bool pollUntil(std::span<pollfd> sockets, Clock::time_point deadline);

// Every call throws once the other end is gone or the deadline has passed.
class Channel {
 public:
  Channel(Descriptor socket, std::string peer) : socket_(std::move(socket)), peer_(std::move(peer)) {}

  int fd() const { return socket_.get(); }
  const std::string& peer() const { return peer_; }
  void setDeadline(Clock::time_point deadline) { deadline_ = deadline; }

  void send(FrameType type, std::string_view body = {});
  // A failure frame is thrown, in the other end's words.
  Frame receive();
  std::string receive(FrameType expected) { return bodyOf(receive(), expected); }
  std::string bodyOf(Frame frame, FrameType expected) const;
  // Tells the other end why this one gives up, if it still listens.
  void reportFailure(std::string_view why);

  // Unframed.
  void write(std::string_view bytes);
  std::string read(size_t count);

 private:
  // Takes the result of a send or recv and returns the bytes moved, waiting for `event` if there were none.
  size_t progressOf(ssize_t result, short event);

  Descriptor socket_;
  std::string peer_;
  Clock::time_point deadline_ = Clock::time_point::max();
};

struct Arrival {
  int side;
  Frame frame;
};

// Passes the ranks' frames for each other between two channels, until either side sends anything else.
Arrival relay(Channel& side0, Channel& side1, Clock::time_point deadline);

// Text from another host, made safe for a terminal.
std::string printable(std::string text);

}  // namespace braid::bench
