// The reducer's port. It hears applications, and hands those that prove the secret to the session table.
#pragma once

#include "plugin/base/os/epoll.h"
#include "tools/reducer/session_table.h"

namespace braid::tools::reducer {

class AdmissionServer {
 public:
  AdmissionServer(Fd listener, collnet::Secret secret, SessionTable& sessions)
      : listener_(std::move(listener)), secret_(std::move(secret)), sessionTable_(sessions) {}

  // Returns once `stop` is readable.
  Status serveUntil(const Fd& stop);

 private:
  struct Caller {
    collnet::Dialogue dialogue;
    Endpoint from;
    Time since;
  };
  using Callers = std::map<uint64_t, Caller>;  // the oldest first

  void acceptCallers();
  void hear(Callers::iterator caller);
  Status decide(Caller& caller);
  void drop(Callers::iterator caller, const std::string& why);

  static constexpr uint64_t kStopKey = 0;
  static constexpr uint64_t kListenerKey = 1;

  Fd listener_;
  const collnet::Secret secret_;
  SessionTable& sessionTable_;
  Epoll epoll_;
  Callers callers_;
  uint64_t lastKey_ = kListenerKey;
  uint64_t dismissed_ = 0;
};

}  // namespace braid::tools::reducer
