#pragma once

#include "plugin/base/config/timing.h"
#include "plugin/core/connect/dial.h"
#include "plugin/core/connect/socket.h"

namespace braid {

// The calling side of one socket's handshake, up to the answer.
class HelloExchange {
 public:
  // Starts connecting.
  HelloExchange(Sockets& sockets, const Route& route);

  void setHello(const Hello& hello) { hello_ = hello.encode(); }
  // kPreparing means that the answer has come, whatever it says.
  Dial::Stage advance();

  // Null until it has come.
  const Hello* answer() const { return reader_.hello(); }
  const Status& failure() const { return failure_; }
  // Unless connecting has failed at once.
  Socket& socket() const { return *socket_; }
  std::unique_ptr<Socket> takeSocket() { return std::move(socket_); }
  void abandon() const {
    if (socket_) socket_->resetOnClose();
  }

 private:
  Status converse();
  void fail(const Status& cause);

  std::unique_ptr<Socket> socket_;
  std::vector<std::byte> hello_;
  size_t sent_ = 0;
  HelloReader reader_;
  Dial::Stage stage_ = Dial::Stage::kConnecting;
  Status failure_;
  Time nextProbe_ = timing::now() + timing::kInspectInterval;
  bool probing_ = false;
};

}  // namespace braid
