#pragma once

#include "plugin/base/os/launcher.h"
#include "plugin/base/os/random.h"
#include "plugin/core/connect/directory.h"
#include "plugin/core/peer/peer.h"

namespace braid {

// What the handshakes and connections of one process share. It makes no system call of its own, so the
// simulator has one for each of its hosts.
struct ControlPlane {
  ControlPlane(const Host& host, const TunerDigest& tunerDigest, Sockets& sockets,
               std::function<void()> wakeThread)
      : host(host), tunerDigest(tunerDigest), sockets(sockets), work(std::move(wakeThread)) {}

  Result<Token> newToken() {
    BRAID_TRY(own_.status());
    auto token = randomValue<Token>();
    if (token.ok()) std::copy(own_->end() - sizeof(ProcessId), own_->end(), token->end() - sizeof(ProcessId));
    return token;
  }

  // It only names this process.
  Token ownToken() { return own_.ok() ? *own_ : Token(); }
  uint32_t newControlSocketNumber() { return ++lastControlSocket_; }

  const Host& host;
  const TunerDigest& tunerDigest;
  Sockets& sockets;
  const std::string name = processName();
  const std::string rank = launcher::rank();
  WorkQueue work;
  Peers peers{work};
  Directory directory;

 private:
  Result<Token> own_ = randomValue<Token>();
  std::atomic<uint32_t> lastControlSocket_{0};
};

}  // namespace braid
