#include "plugin/core/connect/tcp_sockets.h"

#include <sys/eventfd.h>

#include "plugin/base/net/tcp_health.h"
#include "plugin/base/os/idle_gate.h"
#include "plugin/core/connect/socket_budget.h"

namespace braid {
namespace {

// A process at its limit can still move to another NIC, which takes a control socket and a lane.
constexpr size_t kReservedDescriptors = 2;

Result<Fd> openEvent() {
  return Fd::open("cannot open an event", [] { return eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC); });
}

class TcpSocket final : public Socket {
 public:
  explicit TcpSocket(Fd socket, Epoll* watcher = nullptr) : socket_(std::move(socket)), watcher_(watcher) {}
  ~TcpSocket() override { endHandshake(); }

  Result<size_t> send(std::span<const std::byte> bytes) override { return tcp::sendSome(socket_, bytes); }
  Result<size_t> receive(std::span<std::byte> room) override { return tcp::receiveSome(socket_, room); }

  Result<size_t> poll(std::span<std::byte> room) override {
    if (!gate_.worthTrying()) return size_t{0};
    auto bytes = receive(room);
    if (bytes.ok()) gate_.record(*bytes > 0);
    return bytes;
  }

  Health health(bool probing) override { return keepalive_.health(socket_, probing); }
  void probeWhenIdleFor(std::chrono::seconds idle) override { keepalive_.setIdleTime(socket_, idle); }
  bool isAcknowledged() override { return tcp::unacknowledgedBytes(socket_) == 0; }
  void resetOnClose() override { tcp::resetOnClose(socket_); }

  void endHandshake() override {
    if (watcher_ != nullptr) std::exchange(watcher_, nullptr)->forget(socket_.get());
  }

  Fd release() override {
    endHandshake();
    return std::move(socket_);
  }

 private:
  Fd socket_;
  Epoll* watcher_;
  IdleGate gate_{socket_, EPOLLIN};
  tcp::Keepalive keepalive_;
};

}  // namespace

TcpSockets::TcpSockets(const Host& host) : host_(host), wakeEvent_(openEvent()), listenSockets_(host) {
  if (wakeEvent_.ok()) (void)epoll_.watch(wakeEvent_->get(), EPOLLIN, kWakeKey);  // else ticks do the work
}

template <class Open>
Result<Fd> TcpSockets::openWithReserve(Open open) {
  Result<Fd> socket = open();
  perProcess<SocketBudget>().note(socket);
  if (socket.status().errorNumber() != EMFILE) return socket;
  std::unique_lock lock(mutex_);
  if (reserve_.empty()) return socket;
  reserve_.pop_back();
  lock.unlock();
  return open();
}

Result<std::unique_ptr<Socket>> TcpSockets::connect(const Route& route) {
  const tcp::Options options = tcp::Options::from(host_.settings);
  auto socket = openWithReserve([&] { return tcp::connect(route.source, route.destination, options); });
  BRAID_TRY(socket.status());
  return {std::make_unique<TcpSocket>(std::move(*socket))};
}

Result<RailList> TcpSockets::railListOf(const Device& device) {
  const std::lock_guard lock(mutex_);
  const size_t before = listenSockets_.sockets().size();
  auto rails = listenSockets_.list(device);
  BRAID_TRY(rails.status());
  if (listenSockets_.sockets().size() != before) BRAID_TRY(watchListenSockets());
  return RailList::of(*rails, device.members);
}

Result<std::array<ListenAddress, 4>> TcpSockets::listenAddressesOf(size_t interface) {
  const std::lock_guard lock(mutex_);
  auto listenAddresses = listenSockets_.describe(interface);
  BRAID_TRY(watchListenSockets());
  return listenAddresses;
}

std::span<const epoll_event> TcpSockets::wait(std::span<epoll_event> room, Duration maxWait) {
  return epoll_.wait(room, static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(maxWait).count()));
}

Result<TcpSockets::Caller> TcpSockets::accept(size_t listener, uint64_t key) {
  std::unique_lock lock(mutex_);
  const Fd& listening = listenSockets_.sockets()[listener];
  Caller caller{.interface = listenSockets_.interfaceOf(listener)};
  lock.unlock();
  auto socket = openWithReserve([&] { return tcp::accept(listening, caller.from); });
  if (!socket.ok()) {
    lock.lock();
    epoll_.forget(listening.get());  // it would stay readable for ever
    watched_ = 0;
    return socket.status();
  }
  if (*socket && epoll_.add(socket->get(), EPOLLIN, key).ok())
    caller.socket = std::make_unique<TcpSocket>(std::move(*socket), &epoll_);
  return caller;
}

void TcpSockets::resume() {
  const std::lock_guard lock(mutex_);
  (void)watchListenSockets();  // tried again at the next call
}

void TcpSockets::wake() {
  if (wakeEvent_.ok()) eventfd_write(wakeEvent_->get(), 1);
}

void TcpSockets::clearWake() {
  eventfd_t count = 0;
  eventfd_read(wakeEvent_->get(), &count);
}

Status TcpSockets::watchListenSockets() {
  // After a shortage the callers that wait come first.
  const bool refills = !perProcess<SocketBudget>().isShort(timing::now());
  while (refills && reserve_.size() < kReservedDescriptors) {
    auto spare = openEvent();
    if (!spare.ok()) break;
    reserve_.push_back(std::move(*spare));
  }
  for (; watched_ < listenSockets_.sockets().size(); ++watched_)
    BRAID_TRY(epoll_.watch(listenSockets_.sockets()[watched_].get(), EPOLLIN, watched_));
  return {};
}

}  // namespace braid
