#pragma once

#include <map>
#include <mutex>

#include "plugin/base/util/clock.h"
#include "plugin/base/os/epoll.h"
#include "plugin/core/connect/listen_sockets.h"
#include "plugin/core/connect/close_records.h"
#include "plugin/core/connection/recv_connection.h"
#include "plugin/core/connection/send_connection.h"

namespace braid {

// The answering side of every handshake in the process. Callers are told apart by the token that they
// bring; anyone else is dropped and counted. Its calls are safe from any thread.
class Acceptor {
 public:
  Acceptor(const Host& host, const Agreement& agreement) : host_(host), agreement_(agreement), doors_(host) {}

  struct Accepted {
    std::shared_ptr<RecvConnection> connection;
    ConnectionKey key;
  };

  // It may take the socket. False makes the caller a stranger.
  using QuorumHandler = std::function<bool(Fd& socket, const Greeting& greeting)>;
  // Before any other call.
  void setQuorumHandler(QuorumHandler handler) { quorumHandler_ = std::move(handler); }

  Result<Handle> listen(const Device& device);
  // The oldest of the listener's connections that are whole, or none. Lanes may join it until forget().
  Result<Accepted> take(const Token& listener);
  // Drops the connections that have not been taken.
  void closeListener(const Token& listener);

  // A sender can be called too, by a receiver that has a complaint. This gives where.
  Result<std::vector<Roster::Entry>> openFor(const Device& device);
  void answerFor(const ConnectionKey& key, std::shared_ptr<SendConnection> sender);

  // Later callers with this key hear the farewell.
  void forget(const ConnectionKey& key, Farewell farewell);

  // For the background thread: serves callers, sleeping at most this long if there are none.
  void serve(Duration patience);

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
  struct Visitor {
    Fd socket;
    Endpoint from;
    size_t interface;  // of the door that it came through
    Time since;
    GreetingReader reader;
    std::unique_ptr<LaneSetup> setup;  // set once its token has been checked
    Device device;
    uint8_t rail = 0;
    bool committed = false;
    bool hungUp = false;

    const Greeting& greeting() const { return reader.greeting(); }
    std::string name() const;
  };
  using Visitors = std::map<uint64_t, Visitor>;

  void handle(std::span<const epoll_event> events);
  Status watchDoors();
  void admit(size_t door);
  void step(Visitors::iterator visitor);
  Result<bool> greet(Visitor& visitor);
  std::optional<Greeting> answerOutright(const Greeting& greeting);
  Status welcome(Visitor& visitor, Greeting& reply);
  Device deviceFor(const Visitor& visitor) const;
  static Result<uint8_t> railFor(const Visitor& visitor);
  Listener* listenerAwaiting(const ConnectionKey& key);
  void noteFailure(const Visitor& visitor, const Status& cause, bool mayPass);
  std::shared_ptr<RecvConnection> connectionFor(const Visitor& visitor) const;
  Result<bool> conclude(Visitor& visitor);
  void dropStranger(Visitors::iterator visitor, const std::string& why);
  void dismiss(Visitors::iterator visitor);
  void dismissUnexpected();
  void sweep(Time now);

  const Host& host_;
  const Agreement& agreement_;
  QuorumHandler quorumHandler_;
  Epoll epoll_;
  std::mutex mutex_;
  Doors doors_;
  size_t watchedDoors_ = 0;
  Status doorFailure_;
  Time doorFailedAt_{};
  std::map<Token, Listener> listeners_;
  std::map<ConnectionKey, Receiver> receivers_;
  std::map<ConnectionKey, std::shared_ptr<SendConnection>> senders_;
  Farewells farewells_;
  uint8_t nextLead_ = 0;
  Visitors visitors_;  // oldest first
  uint64_t lastVisitor_ = kFirstVisitor;
  size_t unidentified_ = 0;
  uint64_t strangers_ = 0;
  std::atomic<bool> setupsNeedPolling_{false};
  std::atomic<bool> polled_{false};
  Time nextSweep_{};  // only the background thread's

  static constexpr uint64_t kFirstVisitor = 1 << 16;  // lower epoll keys are doors
};

}  // namespace braid
