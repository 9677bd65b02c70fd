#pragma once

#include <map>
#include <mutex>

#include "plugin/core/connect/acceptor.h"
#include "plugin/core/connect/connect_attempt.h"
#include "plugin/core/device/devices.h"
#include "plugin/recorder/recorder.h"

namespace braid {

// Names a context, listener or connect. Never 0 and never used twice, so a stale one finds nothing.
using Ticket = uint64_t;

// The process's listeners and connections, and its one background thread. It is never destroyed.
// Its calls are safe from any thread.
class Network {
 public:
  explicit Network(std::span<const Transport> transports, bool ncclRunsOwnRdma = false)
      : devices_(transports, ncclRunsOwnRdma) {}

  Devices& devices() { return devices_; }
  recorder::Recorder& recorder() { return recorder_; }

  // For a process that is a rank, before any other call.
  void setTuning(TunerDigest tunerDigest, Acceptor::QuorumHandler handler);

  // Hears of a way to each peer that a context connects to.
  using PeerObserver = std::function<void(const Route& route)>;
  // Connects made in a context take its traffic class unless they bring one.
  Ticket openContext(int trafficClass, PeerObserver observer = {},
                     wire::EagerLimits maxEagerLimits = wire::kLongLimits);
  // Tells the observer of the listener's context of a peer that is connected to in another context.
  void introduce(Ticket listener, const void* handle);

  // `handle` is NCCL's 128 bytes. connect and accept give null until a connection is made. A listener
  // takes any number.
  Result<Ticket> listen(Ticket context, int device, void* handle);
  Result<SendConnection*> connect(Ticket context, int device, int trafficClass, void* handle);
  Result<RecvConnection*> accept(Ticket listener);

  void closeListener(Ticket listener);
  void close(Connection* connection);
  // Closes the listeners and unfinished connects that NCCL left behind. False if it was reclaimed before.
  bool reclaim(Ticket context);

 private:
  struct Context {
    int trafficClass;
    PeerObserver observer;
    wire::EagerLimits maxEagerLimits;
  };
  struct Listener {
    Ticket context;
    Token token;
    int device;
    Time unpolledSince = timing::now();  // the largest time once accept has been called
  };
  struct Attempt {
    Ticket context;
    std::shared_ptr<ConnectAttempt> attempt;
  };
  struct Open {
    std::shared_ptr<Connection> connection;
    ConnectionKey key;
    bool closed = false;  // it gets ticks until it has ended
  };

  Result<std::shared_ptr<ConnectAttempt>> attemptFor(Ticket context, const Device& device, int trafficClass,
                                                     Handle& handle);
  void notePeer(Ticket context, const Route& route);
  void record(Connection& connection, const Token& caller, int device);
  void releaseIfEnded(Connection& connection);
  Status startBackground();
  void runBackground();
  void tick();
  void warnOfUnpolledListener();

  TunerDigest tunerDigest_;
  Devices devices_;
  TcpSockets sockets_{devices_.host()};
  ControlPlane plane_{devices_.host(), tunerDigest_, sockets_, [this] { sockets_.wake(); }};
  Acceptor acceptor_{plane_, sockets_};
  recorder::Recorder recorder_{devices_.host().settings};
  std::mutex mutex_;
  bool backgroundRuns_ = false;
  bool warnedOfListener_ = false;
  size_t unclosed_ = 0;
  std::atomic<uint8_t> nextLead_{0};
  // These two are only the background thread's.
  Time nextTick_{};
  bool hasWork_ = false;
  std::map<Ticket, Context> contexts_;
  std::map<Ticket, Listener> listeners_;
  std::map<Ticket, Attempt> attempts_;
  std::map<Connection*, Open> connections_;
};

}  // namespace braid
