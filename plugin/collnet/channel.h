// All that CollNet uses of core. Nothing here waits, except `abandon`, briefly.
#pragma once

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "plugin/base/config/settings.h"

namespace braid {
class Connection;
class Network;
class RecvConnection;
class Registration;
class SendConnection;
struct Request;
}  // namespace braid

namespace braid::collnet {

// Where one listener can be reached, once.
using Address = std::array<std::byte, 128>;

// The device that one group uses. Its end cancels the connects that are still unfinished.
class Site {
 public:
  Site(Network& network, int device);
  Site(const Site&) = delete;
  Site& operator=(const Site&) = delete;
  ~Site();

  const Settings& settings() const;

 private:
  friend class Channel;

  Network& network_;
  int device_;
  uint64_t context_;
};

// Withdraws a registration, unless its connection has gone and taken it along.
struct Withdrawal {
  std::weak_ptr<Connection> connection;
  void operator()(const braid::Registration* memory) const;
};
using HeldRegistration = std::unique_ptr<const braid::Registration, Withdrawal>;

// Host memory as one channel's two connections know it.
struct Regions {
  HeldRegistration sending;
  HeldRegistration receiving;
};

class Channel;
using Channels = std::vector<std::unique_ptr<Channel>>;

// A connection in each direction with one peer. Failures name the peer, or give the cause that it sent.
class Channel {
 public:
  static constexpr uint32_t kMaxReceives = 31;
  // What core may hold for the two connections: copies of sends, and messages that came early.
  static constexpr size_t kMaxBufferedBytes = 9 << 20;

  Channel(const Site& site, std::string peer) : site_(site), peer_(std::move(peer)) {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel() { close(); }

  const std::string& peer() const { return peer_; }

  Result<Address> listen();
  void adoptListener(uint64_t listener) { listener_ = listener; }
  void aimAt(const Address& address) { target_ = address; }
  // These are polled until true. `open` is both of the others.
  Result<bool> accept();
  Result<bool> dial();
  Result<bool> open();

  // Covers the connections that are open now.
  Result<Regions> registerMemory(std::span<std::byte> memory);

  // Tags are not negative. A null request means that all are in use.
  Result<Request*> send(std::span<const std::byte> bytes, int tag, const Regions* regions);
  Result<Request*> receive(std::span<std::byte> room, int tag, const Regions* regions);
  Result<bool> test(Request* request, size_t* size = nullptr);

  // Fails if the peer has given up or gone.
  Status checkPeer();

  // Tells each peer the cause if it can, and closes all. On return nothing touches any posted buffer.
  static void abandon(const Channels& channels, const Status& cause);
  // Whether a peer sent this cause, as opposed to it being found here.
  static bool isRelayed(const Status& cause);

 private:
  // The last message of a peer that gives up.
  struct Note {
    Blame blame;
    uint8_t relayed;
    std::array<char, 766> text;
  };

  Status explain(const Status& failure);
  Status listenForNote();
  Request* sendNote(const Status& cause);
  void close();

  const Site& site_;
  const std::string peer_;
  uint64_t listener_ = 0;
  Address target_{};
  SendConnection* sender_ = nullptr;
  RecvConnection* receiver_ = nullptr;

  Note ownNote_{};
  Note peersNote_{};
  Regions ownNoteRegions_;
  Regions peersNoteRegions_;
  Request* noteRequest_ = nullptr;
  Status peersCause_;
};

}  // namespace braid::collnet
