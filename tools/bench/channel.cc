#include "tools/bench/channel.h"

#include <fmt/core.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <stdexcept>

namespace braid::bench {
namespace {

constexpr size_t kHeaderBytes = 5;
constexpr size_t kMaxFailureBytes = 8 << 10;

std::string frameOf(FrameType type, std::string_view body) {
  std::string frame(1, static_cast<char>(type));
  for (int shift = 24; shift >= 0; shift -= 8) frame += static_cast<char>(body.size() >> shift);
  return frame.append(body);
}

}  // namespace

bool pollUntil(std::span<pollfd> sockets, Clock::time_point deadline) {
  for (Clock::time_point now; (now = Clock::now()) < deadline;) {
    const auto wait = std::min<Clock::duration>(deadline - now, std::chrono::hours(1));
    const auto milliseconds = std::chrono::ceil<std::chrono::milliseconds>(wait).count();
    if (poll(sockets.data(), sockets.size(), static_cast<int>(milliseconds)) > 0) return true;
  }
  return false;
}

size_t Channel::progressOf(ssize_t result, short event) {
  if (result > 0) return result;
  if (result == 0 || (errno != EAGAIN && errno != EINTR)) {
    throw std::runtime_error(fmt::format("{} went away before the run ended", peer_));
  }
  pollfd socket{fd(), event};
  if (!pollUntil({&socket, 1}, deadline_)) {
    throw std::runtime_error(
        fmt::format("{} did not answer in time; if it is only slow, raise --timeout", peer_));
  }
  return 0;
}

void Channel::write(std::string_view bytes) {
  while (!bytes.empty()) {
    bytes.remove_prefix(
        progressOf(::send(fd(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL), POLLOUT));
  }
}

std::string Channel::read(size_t count) {
  std::string bytes(count, '\0');
  for (size_t got = 0; got < count;)
    got += progressOf(recv(fd(), &bytes[got], count - got, MSG_DONTWAIT), POLLIN);
  return bytes;
}

void Channel::send(FrameType type, std::string_view body) { write(frameOf(type, body)); }

Frame Channel::receive() {
  const std::string header = read(kHeaderBytes);
  size_t length = 0;
  for (const char byte : header.substr(1)) length = length << 8 | static_cast<uint8_t>(byte);
  if (length > kMaxFrameBytes) {
    throw std::runtime_error(
        fmt::format("{} sent a control message of {} bytes; the limit is {}", peer_, length, kMaxFrameBytes));
  }
  Frame frame{static_cast<FrameType>(header[0]), read(length)};
  if (frame.type == FrameType::kFailure) throw std::runtime_error(peer_ + ": " + printable(frame.body));
  return frame;
}

std::string Channel::bodyOf(Frame frame, FrameType expected) const {
  if (frame.type != expected) throw std::runtime_error(peer_ + " sent a control message out of turn");
  return std::move(frame.body);
}

void Channel::reportFailure(std::string_view why) {
  const std::string frame = frameOf(FrameType::kFailure, why.substr(0, kMaxFailureBytes));
  ::send(fd(), frame.data(), frame.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

Arrival relay(Channel& side0, Channel& side1, Clock::time_point deadline) {
  Channel* const sides[] = {&side0, &side1};
  for (Channel* side : sides) side->setDeadline(deadline);
  while (true) {
    pollfd sockets[] = {{side0.fd(), POLLIN}, {side1.fd(), POLLIN}};
    if (!pollUntil(sockets, deadline)) {
      throw std::runtime_error(
          "the ranks did not finish in time; check that they reach each other on the chosen interface "
          "(NCCL_SOCKET_IFNAME), or raise --timeout");
    }
    const int side = sockets[0].revents ? 0 : 1;
    Frame frame = sides[side]->receive();
    if (frame.type != FrameType::kForPeerRank) return {side, std::move(frame)};
    try {
      sides[1 - side]->send(frame.type, frame.body);
    } catch (const std::runtime_error&) {
      // It may have said why before it went.
      sides[1 - side]->receive();
      throw;
    }
  }
}

std::string printable(std::string text) {
  std::ranges::replace_if(
      text, [](char c) { return c != '\n' && (c < ' ' || c > '~'); }, '?');
  return text;
}

}  // namespace braid::bench
