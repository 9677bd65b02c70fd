#include "plugin/base/os/epoll.h"

#include <algorithm>

namespace braid {

Epoll::Epoll() {
  auto set = Fd::open("cannot create an epoll set", [] { return epoll_create1(EPOLL_CLOEXEC); });
  status_ = set.status();
  if (set.ok()) set_ = std::move(*set);
}

Status Epoll::add(int descriptor, uint32_t events, uint64_t key) {
  BRAID_TRY(status_);
  epoll_event event{.events = events, .data = {.u64 = key}};
  if (epoll_ctl(set_.get(), EPOLL_CTL_ADD, descriptor, &event) == 0) return {};
  return Status::fromErrno("cannot watch a socket", errno);
}

Status Epoll::watch(int descriptor, uint32_t events, uint64_t key) {
  epoll_event event{.events = events, .data = {.u64 = key}};
  return epoll_ctl(set_.get(), EPOLL_CTL_MOD, descriptor, &event) == 0 ? Status()
                                                                       : add(descriptor, events, key);
}

void Epoll::forget(int descriptor) { epoll_ctl(set_.get(), EPOLL_CTL_DEL, descriptor, nullptr); }

std::span<const epoll_event> Epoll::wait(std::span<epoll_event> room, int timeoutMs) {
  return room.first(
      std::max(epoll_wait(set_.get(), room.data(), static_cast<int>(room.size()), timeoutMs), 0));
}

}  // namespace braid
