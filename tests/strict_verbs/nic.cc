#include "tests/strict_verbs/nic.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <ctime>
#include <utility>

#include "tests/strict_verbs/queue_pair.h"

namespace strict_verbs {
namespace {

constexpr Nanoseconds kLendingInterval = 20'000;

Nic* makeFirstNic();
Nic* current = makeFirstNic();

void startAfresh() {
  // A child that kept the sockets would hide its parent's death.
  current->fabric.closeInChild();
  if (current->alarm >= 0) close(current->alarm);
  pthread_mutex_unlock(&current->lock);
  current = new Nic{.beforeFork = current};
}

Nic* makeFirstNic() {
  pthread_atfork([] { pthread_mutex_lock(&current->lock); }, [] { pthread_mutex_unlock(&current->lock); },
                 startAfresh);
  return new Nic;
}

void finishAndUnlock(Nic& self) {
  self.fabric.flush();
  if (self.fabric.hasNews()) self.dueAt = 0;
  const bool wake = self.dueAt < self.asleepUntil;
  if (wake) self.asleepUntil = 0;
  pthread_mutex_unlock(&self.lock);
  if (wake) eventfd_write(self.alarm, 1);
}

void* run(void* argument) {
  Nic& self = *static_cast<Nic*>(argument);
  pollfd watched[] = {{self.alarm, POLLIN, 0}, {self.fabric.descriptor(), POLLIN, 0}};
  for (;;) {
    pthread_mutex_lock(&self.lock);
    self.progress();
    const Nanoseconds wakeAt = self.asleepUntil = self.dueAt;
    pthread_mutex_unlock(&self.lock);
    const Nanoseconds left = std::max<Nanoseconds>(wakeAt - now(), 0);
    const timespec timeout{left / kSecond, left % kSecond};
    ppoll(watched, 2, wakeAt == kNever ? nullptr : &timeout, nullptr);
    eventfd_t rings = 0;
    if (watched[0].revents) eventfd_read(self.alarm, &rings);
  }
}

void start(Nic& self) {
  self.fabric.open();
  self.alarm = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  sigset_t all, before;
  sigfillset(&all);
  sigdelset(&all, SIGSEGV);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread;
  if (self.alarm < 0 || pthread_create(&thread, nullptr, run, &self) != 0) misuse("cannot start a thread");
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  pthread_detach(thread);
}

void deliver(Nic& self, Packet packet) {
  const Header& header = packet.header;
  if (header.type == PacketType::kRequest) return takeRequest(std::move(packet));
  if (header.type == PacketType::kResponse) return takeResponse(packet);
  if (self.connections) self.connections->onPacket(packet);
}

}  // namespace

Nic& nic() { return *current; }

Nanoseconds now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

uint32_t Nic::takeNumber() {
  if (alarm < 0) start(*this);
  for (uint32_t attempt = 0; attempt < 1 << kLocalBits; ++attempt) {
    const uint32_t number = fabric.node() << kLocalBits | ++lastNumber % (1 << kLocalBits);
    if (numbers.insert(number).second) return number;
  }
  return 0;
}

void Nic::progress() {
  Fabric::News news = fabric.receive();
  for (Packet& packet : news.packets) deliver(*this, std::move(packet));
  for (const uint32_t node : news.lostNodes) {
    for (const auto& [number, qp] : queuePairs) {
      if (!qp->sent.empty() && nodeOf(qp->peer) == node) failOldestSend(*qp, IBV_WC_RETRY_EXC_ERR);
    }
    if (connections) connections->onNodeLost(node);
  }
  dueAt = connections ? connections->expire() : kNever;
  for (const uint32_t number : std::exchange(busyQueuePairs, {})) {
    QueuePair* qp = lookUp(queuePairs, number);
    if (!qp) continue;
    const Nanoseconds again = respond(*qp);
    transmit(*qp);
    if (again != kNever) schedule(*qp, again);
  }
  fabric.flush();
  if (fabric.hasNews()) dueAt = 0;
  lastProgress.store(now(), std::memory_order_relaxed);
}

void Nic::lendThread() {
  if (now() - lastProgress.load(std::memory_order_relaxed) < kLendingInterval) return;
  if (pthread_mutex_trylock(&lock) != 0) return;
  if (alarm >= 0) progress();
  finishAndUnlock(*this);
}

void requireLive(const void* handle) {
  if (!nic().handles.contains(handle))
    misuse("use of a handle that is null, destroyed or from before a fork");
}

Call::Call() { pthread_mutex_lock(&nic().lock); }

Call::Call(const void* handle) : Call() { requireLive(handle); }

Call::~Call() {
  const int error = errno;
  finishAndUnlock(nic());
  errno = error;
}

}  // namespace strict_verbs
