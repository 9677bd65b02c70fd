#pragma once

#include <mutex>

#include "plugin/base/os/epoll.h"
#include "plugin/core/connect/listen_sockets.h"
#include "plugin/core/connect/socket.h"

namespace braid {

// The kernel's sockets, and the one epoll set in which callers show. Its calls are safe from any thread.
class TcpSockets final : public Sockets {
 public:
  // Epoll keys below this are listening sockets, or kWakeKey.
  static constexpr uint64_t kFirstCallerKey = 1 << 16;
  static constexpr uint64_t kWakeKey = kFirstCallerKey - 1;

  struct Caller {
    std::unique_ptr<Socket> socket;  // null if nobody is waiting
    Endpoint from;
    size_t interface = 0;  // of the listen address that it came through
  };

  explicit TcpSockets(const Host& host);

  Result<std::unique_ptr<Socket>> connect(const Route& route) override;
  Result<RailList> railListOf(const Device& device) override;
  // For a handle: those of this interface first.
  Result<std::array<ListenAddress, 4>> listenAddressesOf(size_t interface);

  std::span<const epoll_event> wait(std::span<epoll_event> room, Duration maxWait);
  // The caller's input shows under `key`. After a failure the listening socket is ignored until resume().
  Result<Caller> accept(size_t listener, uint64_t key);
  void resume();

  // Ends a wait, and every further one until clearWake().
  void wake();
  void clearWake();

 private:
  template <class Open>
  Result<Fd> openWithReserve(Open open);
  Status watchListenSockets();

  const Host& host_;
  Epoll epoll_;
  Result<Fd> wakeEvent_;
  std::mutex mutex_;
  ListenSockets listenSockets_;
  size_t watched_ = 0;
  std::vector<Fd> reserve_;
};

}  // namespace braid
