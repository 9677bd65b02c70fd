#include "plugin/core/connect/hello_exchange.h"

#include "plugin/base/config/timing.h"
#include "plugin/core/peer/liveness_detector.h"

namespace braid {

HelloExchange::HelloExchange(Sockets& sockets, const Route& route) {
  auto socket = sockets.connect(route);
  if (socket.ok()) {
    socket_ = std::move(*socket);
  } else {
    fail(socket.status());
  }
}

Dial::Stage HelloExchange::advance() {
  if (stage_ >= Dial::Stage::kPreparing) return stage_;
  if (const Status status = converse(); !status.ok()) fail(status);
  if (answer() == nullptr) return stage_;
  if (probing_) socket_->health(false);
  return stage_ = Dial::Stage::kPreparing;
}

Status HelloExchange::converse() {
  if (sent_ < hello_.size()) {
    auto sent = socket_->send(std::span(hello_).subspan(sent_));
    BRAID_TRY(sent.status());
    sent_ += *sent;
    if (sent_ == 0) return {};
  }
  auto whole = reader_.read([&](std::span<std::byte> room) { return socket_->receive(room); });
  if (!whole.ok() || *whole) return whole.status();

  const Time now = timing::now();
  if (now < nextProbe_) return {};
  nextProbe_ = now + timing::kInspectInterval;
  // A path that passes a SYN and drops the hello has not reached the host.
  if (sent_ == hello_.size() && socket_->isAcknowledged()) stage_ = Dial::Stage::kWaiting;
  if (stage_ != Dial::Stage::kWaiting) return {};
  // The answer is waited for as long as the peer's host is there.
  probing_ = true;
  if (isSilent(socket_->health(true))) stage_ = Dial::Stage::kConnecting;
  return {};
}

void HelloExchange::fail(const Status& cause) {
  using Stage = Dial::Stage;
  const Code code = cause.code();
  stage_ = cause.blame() != Blame::kPeer                   ? Stage::kDeclined
           : code == Code::kRefused                        ? Stage::kRefused
           : code == Code::kClosed || code == Code::kReset ? Stage::kHungUp
                                                           : Stage::kNoRoute;
  failure_ = cause;
}

}  // namespace braid
