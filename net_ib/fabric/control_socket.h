#pragma once

#include "plugin/base/net/tcp.h"
#include "plugin/base/net/tcp_health.h"

namespace braid::ofi {

// A lane's handshake socket. A datagram endpoint never says that its peer has gone, and a provider that runs
// in the peer's process answers nothing while that is stopped. This tells both from a fault of the fabric.
class ControlSocket {
 public:
  ControlSocket() = default;
  explicit ControlSocket(Fd socket) : socket_(std::move(socket)) {}

  explicit operator bool() const { return static_cast<bool>(socket_); }

  // Answers the peer's questions. It fails once the peer's lane or process has ended.
  Status listen(Time now) {
    std::array<std::byte, 16> words{};
    auto heard = tcp::receiveSome(socket_, words);
    BRAID_TRY(heard.status());
    for (const std::byte word : std::span(words).first(*heard)) {
      if (word == kQuestion) say(kAnswer);
      if (word == kAnswer) asking_ = false, lastAnswer_ = now;
    }
    return {};
  }

  // Asks whether the peer's process runs.
  void ask() {
    if (!std::exchange(asking_, true)) say(kQuestion);
  }
  Time lastAnswer() const { return lastAnswer_; }

  Health hostHealth(bool probing) { return keepalive_.health(socket_, probing); }

 private:
  static constexpr std::byte kQuestion{'?'};
  static constexpr std::byte kAnswer{'!'};

  void say(std::byte word) { (void)tcp::sendSome(socket_, {&word, 1}); }  // a failure shows in listen()

  Fd socket_;
  tcp::Keepalive keepalive_;
  bool asking_ = false;
  Time lastAnswer_{};
};

}  // namespace braid::ofi
