// Carries packets between processes over abstract Unix sockets, one for each direction between two of them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tests/strict_verbs/packet.h"

namespace strict_verbs {

class Fabric {
 public:
  struct News {
    std::vector<Packet> packets;
    std::vector<uint32_t> lostNodes;  // Reported after everything that they sent.
  };

  void open();
  void closeInChild();
  uint32_t node() const { return node_; }
  int descriptor() const { return epoll_; }
  bool hasNews() const { return !news_.packets.empty() || !news_.lostNodes.empty(); }

  void send(Packet packet);
  void flush();
  News receive();

  // Connection-manager ports. Claiming gives a descriptor, or -1 if the port is taken.
  int claimPort(uint16_t port);
  void listenOn(int fd);
  void release(int fd);
  bool sendToPort(uint16_t port, const Packet& packet);

 private:
  enum class Role : uint8_t { kClaim, kListener, kInbound, kOutbound };
  struct Socket {
    Role role;
    uint32_t node = 0;
    std::string bytes;
    size_t written = 0;
  };

  int claim(const char* space, uint32_t number);
  void watch(int fd, uint32_t events);
  void acceptAll(int fd);
  void readAll(int fd);

  int epoll_ = -1;
  uint32_t node_ = 0;
  std::map<int, Socket> sockets_;
  std::map<uint32_t, int> outbound_;
  News news_;
};

}  // namespace strict_verbs
