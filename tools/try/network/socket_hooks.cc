#include "tools/try/network/socket_hooks.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "tools/try/fatal.h"
#include "tools/try/gpu/redirect.h"
#include "tools/try/gpu/stand_ins.h"
#include "tools/try/network/node.h"

namespace braid::tools::rig {
namespace {

constexpr int kMaxDescriptors = 1 << 20;

std::array<std::atomic<int>, kMaxDescriptors> endsByDescriptor;  // The end plus one.

// The kernel calls a socket readable before the model does, so a thread that waits for it would spin.
thread_local bool wasHeldBack = false;
thread_local uint32_t heardWhenHeldBack = 0;

Fabric& fabric() { return Node::self()->fabric(); }

// Negative for a descriptor that is no stream of the slow network.
int endOf(int fd) { return fd >= 0 && fd < kMaxDescriptors ? endsByDescriptor[fd] - 1 : -1; }

void attach(int fd, int end) {
  if (fd >= kMaxDescriptors) fatal("the slow network has no room for another descriptor");
  endsByDescriptor[fd] = end + 1;
  // BBR would learn the reader's pace and add pauses of its own.
  setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", 4);
}

// Zero unless it is an IP address. Both versions keep the port in the same place.
uint16_t portOf(const sockaddr* address) {
  if (!address || (address->sa_family != AF_INET && address->sa_family != AF_INET6)) return 0;
  return ntohs(reinterpret_cast<const sockaddr_in*>(address)->sin_port);
}

uint16_t portOf(int fd, decltype(getsockname) getName) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t length = sizeof storage;
  return getName(fd, address, &length) == 0 ? portOf(address) : 0;
}

long slowGetsockopt(int fd, int level, int name, void* value, socklen_t* length) {
  const long result = syscall(SYS_getsockopt, fd, level, name, value, length);
  if (result != 0 || endOf(fd) < 0 || level != IPPROTO_TCP || name != TCP_INFO) return result;
  auto* info = static_cast<tcp_info*>(value);
  const int roundTrip = 2 * fabric().shape().delayMicroseconds;
  if (*length >= offsetof(tcp_info, tcpi_rtt) + sizeof info->tcpi_rtt) info->tcpi_rtt += roundTrip;
  if (*length >= offsetof(tcp_info, tcpi_min_rtt) + sizeof info->tcpi_rtt) info->tcpi_min_rtt += roundTrip;
  // The kernel has long since delivered what the model still holds. Linux counts the SYN too.
  if (*length >= offsetof(tcp_info, tcpi_bytes_acked) + sizeof info->tcpi_bytes_acked)
    info->tcpi_bytes_acked = fabric().arrived(endOf(fd)) + 1;
  if (*length >= offsetof(tcp_info, tcpi_delivery_rate) + sizeof info->tcpi_delivery_rate)
    info->tcpi_delivery_rate =
        std::min<uint64_t>(info->tcpi_delivery_rate, static_cast<uint64_t>(fabric().maxBytesPerSecond()));
  return result;
}

bool isStream(int fd) {
  int type = 0;
  socklen_t length = sizeof type;
  return getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &length) == 0 && type == SOCK_STREAM;
}

long slowListen(int fd, int backlog) {
  const long result = syscall(SYS_listen, fd, backlog);
  const uint16_t port = result == 0 ? portOf(fd, getsockname) : 0;
  if (port != 0) fabric().noteListener(port, Node::self()->index());
  return result;
}

long slowConnect(int fd, const sockaddr* address, socklen_t length) {
  const int node = Node::self()->index();
  const int peer = fabric().listenerOn(portOf(address)).value_or(node);
  if (peer == node || endOf(fd) >= 0 || !isStream(fd)) return syscall(SYS_connect, fd, address, length);

  std::unique_lock guard(fabric());
  const long result = syscall(SYS_connect, fd, address, length);
  const int error = errno;
  if (result == 0 || error == EINPROGRESS) {
    attach(fd, fabric().addStream(node, portOf(fd, getsockname), peer, portOf(address)));
  }
  guard.unlock();
  errno = error;
  return result;
}

long slowAccept(int listener, sockaddr* address, socklen_t* length, int flags) {
  const int fd = static_cast<int>(syscall(SYS_accept4, listener, address, length, flags));
  if (fd < 0) return fd;
  if (const auto end = fabric().acceptStream(portOf(fd, getpeername), portOf(fd, getsockname))) {
    attach(fd, *end);
  }
  return fd;
}

long slowClose(int fd) {
  if (const int end = endOf(fd); end >= 0) {
    endsByDescriptor[fd] = 0;
    fabric().closeEnd(end);
  }
  return syscall(SYS_close, fd);
}

long noteSent(int fd, long sent) {
  if (const int end = endOf(fd); sent > 0 && end >= 0) fabric().noteSent(end, sent);
  return sent;
}

// Whatever moved may be what another thread of the node waits for.
long announce(long moved) {
  if (moved > 0) Node::self()->hostBell().ring();
  return moved;
}

bool hasEnded(int fd) {
  const timespec atOnce{};
  pollfd watched{fd, POLLRDHUP};
  return ppoll(&watched, 1, &atOnce, nullptr) > 0;
}

// How much the caller may read now. The end of a stream comes behind its data.
size_t awaitReadable(int fd, int end, int flags) {
  for (;;) {
    const uint32_t heard = Node::self()->hostBell().rings();
    Fabric::Inbox inbox = fabric().inbox(end);
    if (inbox.readable == 0 && !inbox.expectsMore && hasEnded(fd)) {
      inbox = fabric().inbox(end);  // The peer may have sent and closed since the first look.
      if (inbox.readable == 0 && !inbox.expectsMore) return SIZE_MAX;
    }
    if (inbox.readable > 0) return inbox.readable;
    if ((flags & MSG_DONTWAIT) != 0 || (fcntl(fd, F_GETFL) & O_NONBLOCK) != 0) {
      if (inbox.expectsMore && !std::exchange(wasHeldBack, true)) heardWhenHeldBack = heard;
      return 0;
    }
    Node::self()->awaitArrival(heard);
  }
}

long slowRecvmsg(int fd, msghdr* message, int flags) {
  const int end = endOf(fd);
  if (end < 0 || (flags & MSG_ERRQUEUE) != 0) return announce(syscall(SYS_recvmsg, fd, message, flags));
  const size_t readable = awaitReadable(fd, end, flags);
  if (readable == 0) {
    errno = EAGAIN;
    return -1;
  }
  std::vector<iovec> pieces(message->msg_iov, message->msg_iov + message->msg_iovlen);
  size_t left = readable;
  for (iovec& piece : pieces) left -= piece.iov_len = std::min(piece.iov_len, left);
  iovec* const callers = std::exchange(message->msg_iov, pieces.data());
  const long received = syscall(SYS_recvmsg, fd, message, flags);
  message->msg_iov = callers;
  if (received > 0 && (flags & MSG_PEEK) == 0 && readable != SIZE_MAX) fabric().noteRead(end, received);
  return announce(received);
}

long slowRecv(int fd, void* data, size_t bytes, int flags) {
  iovec piece{data, bytes};
  msghdr message{.msg_iov = &piece, .msg_iovlen = 1};
  return slowRecvmsg(fd, &message, flags);
}

long slowRead(int fd, void* data, size_t bytes) {
  return endOf(fd) < 0 ? syscall(SYS_read, fd, data, bytes) : slowRecv(fd, data, bytes, 0);
}

long slowReadv(int fd, iovec* pieces, int count) {
  msghdr message{.msg_iov = pieces, .msg_iovlen = static_cast<size_t>(count)};
  return endOf(fd) < 0 ? syscall(SYS_readv, fd, pieces, count) : slowRecvmsg(fd, &message, 0);
}

long slowSend(int fd, const void* data, size_t bytes, int flags) {
  return announce(noteSent(fd, syscall(SYS_sendto, fd, data, bytes, flags, nullptr, 0)));
}

long slowSendmsg(int fd, const msghdr* message, int flags) {
  return announce(noteSent(fd, syscall(SYS_sendmsg, fd, message, flags)));
}

long slowSplice(int from, void* fromOffset, int fd, void* offset, size_t bytes, unsigned flags) {
  return announce(noteSent(fd, syscall(SYS_splice, from, fromOffset, fd, offset, bytes, flags)));
}

template <int kCall>
long slowWrite(int fd, const void* data, size_t count) {
  return noteSent(fd, syscall(kCall, fd, data, count));
}

void napIfHeldBack(int timeout) {
  if (timeout != 0 && std::exchange(wasHeldBack, false)) Node::self()->awaitArrival(heardWhenHeldBack);
}

long slowPoll(pollfd* watched, nfds_t count, int timeout) {
  napIfHeldBack(timeout);
  const timespec limit{timeout / 1000, timeout % 1000 * 1'000'000L};
  return ppoll(watched, count, timeout < 0 ? nullptr : &limit, nullptr);
}

long slowEpollWait(int set, void* events, int count, int timeout) {
  napIfHeldBack(timeout);
  return syscall(SYS_epoll_pwait, set, events, count, timeout, nullptr, 0);
}

int slowYield() {
  const int error = errno;  // Callers yield between a failed call and their look at its cause.
  Node::self()->rest();
  errno = error;
  return 0;
}

}  // namespace

void hookSockets() {
  const std::pair<const char*, void*> hooks[] = {
      {"listen", standIn(slowListen)},
      {"connect", standIn(slowConnect)},
      {"accept",
       standIn([](int fd, sockaddr* from, socklen_t* size) { return slowAccept(fd, from, size, 0); })},
      {"accept4", standIn(slowAccept)},
      {"close", standIn(slowClose)},
      {"getsockopt", standIn(slowGetsockopt)},
      {"send", standIn(slowSend)},
      {"sendmsg", standIn(slowSendmsg)},
      {"splice", standIn(slowSplice)},
      {"write", standIn(slowWrite<SYS_write>)},
      {"writev", standIn(slowWrite<SYS_writev>)},
      {"recv", standIn(slowRecv)},
      {"recvmsg", standIn(slowRecvmsg)},
      {"read", standIn(slowRead)},
      {"readv", standIn(slowReadv)},
      {"poll", standIn(slowPoll)},
      {"epoll_wait", standIn(slowEpollWait)},
      {"sched_yield", standIn(slowYield)},
  };
  void* libc = dlopen("libc.so.6", RTLD_NOW | RTLD_NOLOAD);
  for (const auto& [name, hook] : hooks) {
    void* function = libc ? dlsym(libc, name) : nullptr;
    Dl_info where;
    void* entry = nullptr;
    if (!function || dladdr1(function, &where, &entry, RTLD_DL_SYMENT) == 0 || !entry ||
        !redirect({name, reinterpret_cast<uintptr_t>(function), static_cast<ElfW(Sym)*>(entry)->st_size},
                  hook)) {
      fatal(std::string("the slow network cannot replace the C library's ") + name);
    }
  }
}

}  // namespace braid::tools::rig
