#pragma once

#include "plugin/core/connect/server_handshake.h"
#include "plugin/core/connect/tcp_sockets.h"

namespace braid {

// Takes the process's callers and moves their handshakes on. Those who bring no token are dropped and
// counted. Its calls are safe from any thread.
class Acceptor {
 public:
  Acceptor(ControlPlane& plane, TcpSockets& sockets) : plane_(plane), sockets_(sockets) {}

  // It may take the socket. False makes the caller an unknown one.
  using QuorumHandler = std::function<bool(Fd& socket, const Hello& hello)>;
  // Before any other call.
  void setQuorumHandler(QuorumHandler handler) { quorumHandler_ = std::move(handler); }

  // For NCCL's thread, which would only wait for the background thread otherwise. It fails once callers have
  // long been turned away for want of descriptors.
  Status poll();
  // For the background thread: sleeps at most this long if there are no callers.
  void serve(Duration maxWait);

 private:
  struct Caller {
    std::unique_ptr<ServerHandshake> handshake;
    Time since;
    bool identified = false;
  };
  using Callers = std::map<uint64_t, Caller>;

  void handle(std::span<const epoll_event> events);
  void admit(size_t listener);
  void step(uint64_t key);
  void handOverToQuorum(ServerHandshake& handshake);
  void dropOldestUnidentified();
  void noteUnknownCaller(const ServerHandshake& handshake, const std::string& why);
  Callers::node_type extract(uint64_t key);
  void sweep(Time now);

  ControlPlane& plane_;
  TcpSockets& sockets_;
  QuorumHandler quorumHandler_;
  std::atomic<uint64_t> lastKey_{TcpSockets::kFirstCallerKey};
  std::atomic<uint64_t> unknownCallers_{0};
  std::atomic<bool> needsPolling_{false};
  std::atomic<bool> polled_{false};
  Time nextSweep_{};  // only the background thread's

  // A thread takes a caller out while it works on it, so this is never held for long.
  std::mutex mutex_;
  Callers callers_;  // oldest first
  size_t unidentified_ = 0;
  Status acceptFailure_;
  Time acceptFailedAt_{};
};

}  // namespace braid
