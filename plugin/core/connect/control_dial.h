#pragma once

#include "plugin/core/connect/hello_exchange.h"
#include "plugin/core/control_plane.h"

namespace braid {

// Opens a control socket. All dials that need it share this, and any of their threads moves it on.
class ControlDial {
 public:
  struct Progress {
    Dial::Stage stage = Dial::Stage::kConnecting;
    Status failure;
    std::shared_ptr<ControlSocket> socket;  // once ready
  };

  // `token` is any of the peer's process.
  ControlDial(ControlPlane& plane, std::shared_ptr<Peer> peer, const Route& route, const Token& token)
      : plane_(plane),
        peer_(std::move(peer)),
        route_(route),
        number_(plane.newControlSocketNumber()),
        exchange_(plane.sockets, route) {
    exchange_.setHello({.kind = Hello::Kind::kControl,
                        .token = token,
                        .caller = plane.ownToken(),
                        .controlSocket = number_});
  }

  // The peer may have taken it already, and an orderly close would mean that this process has ended.
  ~ControlDial() { exchange_.abandon(); }

  Progress advance() {
    const std::lock_guard lock(mutex_);
    if (progress_.stage >= Dial::Stage::kReady) return progress_;
    progress_ = {exchange_.advance(), exchange_.failure()};
    if (const Hello* answer = exchange_.answer();
        answer != nullptr && answer->kind != Hello::Kind::kAccepted) {
      progress_ = {Dial::Stage::kRefused, errors::unknownListener()};
    } else if (answer != nullptr) {
      peer_->noteHeard(route_.destination.address, timing::now());
      progress_ = {
          Dial::Stage::kReady,
          {},
          std::make_shared<ControlSocket>(exchange_.takeSocket(), number_, plane_.host.settings.peerTimeout)};
    }
    if (progress_.stage >= Dial::Stage::kReady) peer_->addDialed(route_, progress_.socket);
    return progress_;
  }

 private:
  ControlPlane& plane_;
  const std::shared_ptr<Peer> peer_;
  const Route route_;
  const uint32_t number_;
  std::mutex mutex_;
  HelloExchange exchange_;
  Progress progress_;
};

}  // namespace braid
