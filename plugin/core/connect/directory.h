#pragma once

#include <deque>
#include <map>

#include "plugin/core/connection/recv_connection.h"
#include "plugin/core/connection/send_connection.h"

namespace braid {

// Says what a caller's tokens name: a listener, a connection, or one that is over. Its calls are safe from
// any thread, and it calls no connection under its lock.
class Directory {
 public:
  struct Entry {
    std::optional<Device> device;  // of the receiver, or else of a listener that would take this caller
    std::shared_ptr<RecvConnection> receiver;
    std::shared_ptr<SendConnection> sender;
    std::optional<CloseRecord> closeRecord;
  };
  struct Accepted {
    std::shared_ptr<RecvConnection> connection;
    ConnectionKey key;
  };

  void addListener(const Token& token, Device device);
  // The oldest of the listener's connections, or none.
  Result<Accepted> take(const Token& token);
  // Drops the connections that have not been taken.
  void closeListener(const Token& token);
  // The listener's accept fails from `failsAt` on, unless a caller gets through first.
  void noteFailure(const ConnectionKey& key, const Status& cause, Time failsAt);

  // False if the listener has closed, or another handshake has been quicker.
  bool addReceiver(const ConnectionKey& key, Device device, std::shared_ptr<RecvConnection> receiver);
  // A sender can be called too, by a receiver that asks for new lanes.
  void addSender(const ConnectionKey& key, std::shared_ptr<SendConnection> sender);
  // Later callers with this key get the close record.
  void forget(const ConnectionKey& key, CloseRecord closeRecord);

  Entry find(const ConnectionKey& key) const;
  // How many listeners and connections there are.
  size_t size() const;

 private:
  struct Listener {
    Device device;
    std::vector<Token> backlog;  // the callers whose connections have yet to be taken
    Status failure;
    Time failsAt{};
  };

  mutable std::mutex mutex_;
  std::map<Token, Listener> listeners_;
  std::map<ConnectionKey, Entry> connections_;
  // Of the connections closed most recently, for a peer that missed their end and calls to ask.
  std::map<ConnectionKey, CloseRecord> closeRecords_;
  std::deque<ConnectionKey> closeOrder_;
};

}  // namespace braid
