#pragma once

#include <map>
#include <mutex>

#include "plugin/base/os/epoll.h"
#include "plugin/base/util/clock.h"
#include "plugin/core/connect/close_records.h"
#include "plugin/core/connect/listen_sockets.h"
#include "plugin/core/connection/recv_connection.h"
#include "plugin/core/connection/send_connection.h"

namespace braid {

// The answering side of every handshake in the process. Callers are told apart by the token that they
// bring; anyone else is dropped and counted. Its calls are safe from any thread.
class Acceptor {
 public:
  Acceptor(const Host& host, const TunerDigest& tunerDigest)
      : host_(host), tunerDigest_(tunerDigest), listenSockets_(host) {}

  struct Accepted {
    std::shared_ptr<RecvConnection> connection;
    ConnectionKey key;
  };

  // It may take the socket. False makes the caller an unknown caller.
  using QuorumHandler = std::function<bool(Fd& socket, const Hello& hello)>;
  // Before any other call.
  void setQuorumHandler(QuorumHandler handler) { quorumHandler_ = std::move(handler); }

  Result<Handle> listen(const Device& device);
  // The oldest of the listener's connections that are whole, or none. Lanes may join it until forget().
  Result<Accepted> take(const Token& listener);
  // Drops the connections that have not been taken.
  void closeListener(const Token& listener);

  // A sender can be called too, by a receiver that has a reconnect request. This gives where.
  Result<std::vector<RailList::Entry>> openFor(const Device& device);
  void answerFor(const ConnectionKey& key, std::shared_ptr<SendConnection> sender);

  // Later callers with this key hear the close record.
  void forget(const ConnectionKey& key, CloseRecord closeRecord);

  // For the background thread: serves callers, sleeping at most this long if there are none.
  void serve(Duration maxWait);

 private:
  struct Listener {
    Device device;
    std::vector<Token> backlog;  // the callers whose connections have yet to be taken
    Status failure;
    Time failsAt{};  // unless the sender calls again by then
  };
  struct Receiver {
    Device device;
    std::shared_ptr<RecvConnection> connection;
  };

  // A socket that has not become a lane yet.
  struct PendingAccept {
    Fd socket;
    Endpoint from;
    size_t interface;  // of the listen address that it came through
    Time since;
    HelloReader reader;
    std::unique_ptr<LaneSetup> setup;  // set once its token has been checked
    Device device;
    uint8_t rail = 0;
    bool committed = false;
    bool hungUp = false;

    const Hello& hello() const { return reader.hello(); }
    std::string name() const;
  };
  using PendingAccepts = std::map<uint64_t, PendingAccept>;

  void handle(std::span<const epoll_event> events);
  Status watchListenSockets();
  void admit(size_t listenAddress);
  void step(PendingAccepts::iterator pending);
  Result<bool> answerHello(PendingAccept& pending);
  std::optional<Hello> answerOutright(const Hello& hello);
  Status acceptLane(PendingAccept& pending, Hello& reply);
  Device deviceFor(const PendingAccept& pending) const;
  static Result<uint8_t> railFor(const PendingAccept& pending);
  Listener* listenerAwaiting(const ConnectionKey& key);
  void noteFailure(const PendingAccept& pending, const Status& cause, bool mayPass);
  std::shared_ptr<RecvConnection> connectionFor(const PendingAccept& pending) const;
  Result<bool> conclude(PendingAccept& pending);
  void dropUnknownCaller(PendingAccepts::iterator pending, const std::string& why);
  void drop(PendingAccepts::iterator pending);
  void dropUnexpected();
  void sweep(Time now);

  const Host& host_;
  const TunerDigest& tunerDigest_;
  QuorumHandler quorumHandler_;
  Epoll epoll_;
  std::mutex mutex_;
  ListenSockets listenSockets_;
  size_t watchedSockets_ = 0;
  Status acceptFailure_;
  Time acceptFailedAt_{};
  std::map<Token, Listener> listeners_;
  std::map<ConnectionKey, Receiver> receivers_;
  std::map<ConnectionKey, std::shared_ptr<SendConnection>> senders_;
  CloseRecords closeRecords_;
  uint8_t nextLead_ = 0;
  PendingAccepts pendingAccepts_;  // oldest first
  uint64_t lastPendingKey_ = kFirstPendingKey;
  size_t unidentified_ = 0;
  uint64_t unknownCallers_ = 0;
  std::atomic<bool> setupsNeedPolling_{false};
  std::atomic<bool> polled_{false};
  Time nextSweep_{};  // only the background thread's

  static constexpr uint64_t kFirstPendingKey = 1 << 16;  // lower epoll keys are listen addresses
};

}  // namespace braid
