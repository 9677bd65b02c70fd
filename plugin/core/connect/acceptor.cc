#include "plugin/core/connect/acceptor.h"

#include <cinttypes>
#include <thread>

#include "plugin/base/util/log.h"
#include "plugin/base/util/text.h"
#include "plugin/recorder/process_counters.h"

namespace braid {
namespace {

// A real peer that is dropped by this limit simply calls again.
constexpr size_t kMaxUnidentified = 256;
constexpr size_t kMoreForEachExpected = 4;
constexpr int kMaxAdmittedAtOnce = 64;

}  // namespace

Status Acceptor::poll() {
  polled_.store(true, std::memory_order_relaxed);
  std::array<epoll_event, 64> room;
  handle(sockets_.wait(room, {}));
  const std::lock_guard lock(mutex_);
  const bool lasts = !acceptFailure_.ok() && timing::now() - acceptFailedAt_ > timing::kToleratedShortage;
  return lasts ? acceptFailure_ : Status();
}

void Acceptor::serve(Duration maxWait) {
  bool standsBack = false;
  if (polled_.exchange(false, std::memory_order_relaxed)) {
    std::this_thread::sleep_for(std::min(maxWait, timing::kYieldToAccept));
    standsBack = polled_.load(std::memory_order_relaxed);
    maxWait = {};
  }
  if (!standsBack) {
    std::array<epoll_event, 64> room;
    const auto events = sockets_.wait(room, needsPolling_ ? std::min(maxWait, timing::kFastPoll) : maxWait);
    if (std::ranges::any_of(events,
                            [](const epoll_event& event) { return event.data.u64 == TcpSockets::kWakeKey; }))
      sockets_.clearWake();
    handle(events);
  }
  if (const Time now = timing::now(); now >= nextSweep_ || needsPolling_) sweep(now);
}

void Acceptor::handle(std::span<const epoll_event> events) {
  for (const epoll_event& event : events) {
    const uint64_t key = event.data.u64;
    if (key < TcpSockets::kWakeKey) admit(key);
    if (key > TcpSockets::kWakeKey) step(key);
  }
}

void Acceptor::admit(size_t listener) {
  for (int i = 0; i < kMaxAdmittedAtOnce; ++i) {
    const uint64_t key = ++lastKey_;
    auto caller = sockets_.accept(listener, key);
    std::unique_lock lock(mutex_);
    if (acceptFailure_.ok() && !caller.ok()) acceptFailedAt_ = timing::now();
    acceptFailure_ = caller.status();
    if (!caller.ok() || !caller->socket) return;
    auto handshake =
        std::make_unique<ServerHandshake>(plane_, std::move(caller->socket), caller->from, caller->interface);
    callers_.emplace(key, Caller{std::move(handshake), timing::now()});
    const size_t unidentified = ++unidentified_;
    lock.unlock();
    step(key);
    if (unidentified > kMaxUnidentified &&
        unidentified > kMaxUnidentified + kMoreForEachExpected * plane_.directory.size()) {
      dropOldestUnidentified();
    }
  }
}

// Empty if another thread is working on it.
Acceptor::Callers::node_type Acceptor::extract(uint64_t key) {
  const std::lock_guard lock(mutex_);
  Callers::node_type caller = callers_.extract(key);
  if (caller && !caller.mapped().identified) --unidentified_;
  return caller;
}

void Acceptor::step(uint64_t key) {
  using Outcome = ServerHandshake::Outcome;
  Callers::node_type node = extract(key);
  if (!node) return;
  Caller& caller = node.mapped();
  ServerHandshake& handshake = *caller.handshake;
  const Outcome outcome = handshake.advance();
  if (outcome == Outcome::kUnknownCaller) noteUnknownCaller(handshake, handshake.failure().message());
  if (outcome == Outcome::kQuorum) handOverToQuorum(handshake);
  if (outcome != Outcome::kPending) return;

  caller.identified = handshake.isIdentified();
  if (!caller.identified && timing::now() - caller.since > timing::kHelloTimeout)
    return noteUnknownCaller(handshake, "it stayed silent");
  if (handshake.needsPolling() && !needsPolling_.exchange(true)) sockets_.wake();
  const std::lock_guard lock(mutex_);
  if (!caller.identified) ++unidentified_;
  callers_.insert(std::move(node));
}

void Acceptor::handOverToQuorum(ServerHandshake& handshake) {
  Fd socket = handshake.socket().release();
  if (quorumHandler_ && quorumHandler_(socket, handshake.hello())) return;
  (void)tcp::sendSome(socket, Hello{.kind = Hello::Kind::kUnknownToken}.encode());
  noteUnknownCaller(handshake, "it names no communicator of this process");
}

void Acceptor::dropOldestUnidentified() {
  std::unique_lock lock(mutex_);
  const auto oldest =
      std::ranges::find_if(callers_, [](const auto& entry) { return !entry.second.identified; });
  const uint64_t key = oldest == callers_.end() ? 0 : oldest->first;
  lock.unlock();
  if (const Callers::node_type dropped = extract(key))
    noteUnknownCaller(*dropped.mapped().handshake, "too many callers have sent no hello");
}

void Acceptor::noteUnknownCaller(const ServerHandshake& handshake, const std::string& why) {
  ++recorder::processCounters.unknownCallers;
  // A health probe calls for as long as the job runs, so the lines thin out.
  if (const uint64_t count = ++unknownCallers_; count <= 16 || std::has_single_bit(count)) {
    log::detail(format("dropped an unknown caller from %s (%" PRIu64 " so far): %s",
                       handshake.from().text().c_str(), count, why.c_str()));
  }
}

void Acceptor::sweep(Time now) {
  const bool isDue = now >= nextSweep_;
  needsPolling_ = false;
  std::vector<uint64_t> keys;
  std::unique_lock lock(mutex_);
  for (const auto& [key, caller] : callers_) {
    if (isDue || caller.handshake->needsPolling()) keys.push_back(key);
  }
  const bool isShort = !acceptFailure_.ok();
  lock.unlock();
  for (const uint64_t key : keys) step(key);
  if (!isDue) return;
  nextSweep_ = now + timing::kSweepInterval;
  sockets_.resume();
  if (isShort) admit(0);  // finds out whether descriptors still are
}

}  // namespace braid
