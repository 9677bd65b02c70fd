#include "tests/strict_verbs/fabric.h"

#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <utility>

namespace strict_verbs {
namespace {

// A socket that `attach` (bind or connect) has tied to the name, or -1.
int namedSocket(const char* space, uint32_t number, decltype(&connect) attach) {
  sockaddr_un name{AF_UNIX, {}};
  snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "strict-verbs/%u/%s/%u", getuid(), space, number);
  const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (fd < 0) misuse("out of descriptors");
  const int bufferBytes = 4 << 20;
  setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &bufferBytes, sizeof bufferBytes);
  if (attach(fd, reinterpret_cast<sockaddr*>(&name), sizeof name) == 0) return fd;
  close(fd);
  return -1;
}

void encode(const Packet& packet, std::string& bytes) {
  Header header = packet.header;
  header.payloadBytes = packet.payload.size();
  bytes.append(reinterpret_cast<const char*>(&header), sizeof header);
  bytes.append(packet.payload.data(), packet.payload.size());
}

void decode(std::string& bytes, std::vector<Packet>& packets) {
  size_t used = 0;
  Header header;
  while (bytes.size() - used >= sizeof header) {
    memcpy(&header, bytes.data() + used, sizeof header);
    if (bytes.size() - used - sizeof header < header.payloadBytes) break;
    const char* payload = bytes.data() + used + sizeof header;
    packets.push_back({header, {payload, payload + header.payloadBytes}});
    used += sizeof header + header.payloadBytes;
  }
  bytes.erase(0, used);
}

}  // namespace

void Fabric::open() {
  epoll_ = epoll_create1(EPOLL_CLOEXEC);
  if (epoll_ < 0) misuse("out of descriptors");
  // Starting from the process id keeps a dead process's number unused for a while.
  for (uint32_t attempt = 0; attempt < kNodes; ++attempt) {
    node_ = 1 + (getpid() + attempt) % (kNodes - 1);
    if (const int fd = claim("node", node_); fd >= 0) return listenOn(fd);
  }
  misuse("too many processes use the stand-in");
}

void Fabric::closeInChild() {
  for (const auto& [fd, socket] : sockets_) close(fd);
  if (epoll_ >= 0) close(epoll_);
}

int Fabric::claim(const char* space, uint32_t number) {
  const int fd = namedSocket(space, number, bind);
  if (fd >= 0) sockets_[fd] = {Role::kClaim};
  return fd;
}

int Fabric::claimPort(uint16_t port) { return claim("port", port); }

void Fabric::watch(int fd, uint32_t events) {
  epoll_event event{events, {.fd = fd}};
  epoll_ctl(epoll_, EPOLL_CTL_ADD, fd, &event);
}

void Fabric::listenOn(int fd) {
  listen(fd, SOMAXCONN);
  sockets_[fd].role = Role::kListener;
  watch(fd, EPOLLIN);
}

void Fabric::release(int fd) {
  if (sockets_[fd].role == Role::kListener) {
    // Whoever has already knocked still gets an answer.
    shutdown(fd, SHUT_RDWR);
    acceptAll(fd);
  }
  epoll_ctl(epoll_, EPOLL_CTL_DEL, fd, nullptr);
  sockets_.erase(fd);
  close(fd);
}

bool Fabric::sendToPort(uint16_t port, const Packet& packet) {
  const int fd = namedSocket("port", port, connect);
  if (fd < 0) return false;
  std::string bytes;
  encode(packet, bytes);
  const bool sent = ::send(fd, bytes.data(), bytes.size(), MSG_NOSIGNAL) > 0;
  close(fd);
  return sent;
}

void Fabric::send(Packet packet) {
  const uint32_t node = nodeOf(packet.header.to);
  if (node == node_) return news_.packets.push_back(std::move(packet));
  if (!outbound_.contains(node)) {
    const int fd = namedSocket("node", node, connect);
    if (fd < 0) return news_.lostNodes.push_back(node);
    outbound_[node] = fd;
    sockets_[fd] = {Role::kOutbound, node};
    watch(fd, EPOLLOUT | EPOLLET);
  }
  encode(packet, sockets_[outbound_[node]].bytes);
}

void Fabric::flush() {
  for (const auto& [node, fd] : outbound_) {
    Socket& socket = sockets_[fd];
    while (socket.written < socket.bytes.size()) {
      const ssize_t sent = ::send(fd, socket.bytes.data() + socket.written,
                                  socket.bytes.size() - socket.written, MSG_NOSIGNAL);
      if (sent <= 0) break;
      socket.written += sent;
    }
    if (socket.written > socket.bytes.size() / 2) socket.bytes.erase(0, std::exchange(socket.written, 0));
  }
}

void Fabric::acceptAll(int fd) {
  for (int peer; (peer = accept4(fd, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)) >= 0;) {
    sockets_[peer] = {Role::kInbound};
    watch(peer, EPOLLIN);
  }
}

void Fabric::readAll(int fd) {
  static char chunk[256 << 10];
  std::string& bytes = sockets_[fd].bytes;
  ssize_t got = 0;
  while ((got = recv(fd, chunk, sizeof chunk, 0)) > 0) bytes.append(chunk, got);
  const bool ended = got == 0 || errno != EAGAIN;
  decode(bytes, news_.packets);
  if (ended) release(fd);
}

Fabric::News Fabric::receive() {
  std::vector<epoll_event> events;
  // Going round after an accept or a loss finds a dead peer's last words before its death is reported.
  for (bool again = true; again;) {
    again = false;
    events.resize(sockets_.size());
    const int count = epoll_wait(epoll_, events.data(), static_cast<int>(events.size()), 0);
    for (int i = 0; i < count; ++i) {
      const int fd = events[i].data.fd;
      const Socket& socket = sockets_[fd];
      if (socket.role == Role::kInbound) {
        readAll(fd);
      } else if (socket.role == Role::kListener) {
        const size_t before = sockets_.size();
        acceptAll(fd);
        again |= sockets_.size() > before;
      } else if (events[i].events & (EPOLLHUP | EPOLLERR)) {
        news_.lostNodes.push_back(socket.node);
        outbound_.erase(socket.node);
        release(fd);
        again = true;
      }
    }
  }
  return std::exchange(news_, {});
}

}  // namespace strict_verbs
