#include "plugin/core/connect/acceptor.h"

#include <cinttypes>
#include <thread>

#include "plugin/base/os/random.h"
#include "plugin/base/util/log.h"
#include "plugin/base/util/text.h"
#include "plugin/core/connect/dialer.h"
#include "plugin/recorder/process_counters.h"

namespace braid {
namespace {

using namespace std::chrono_literals;

// A real peer that is dropped by either limit simply calls again.
constexpr Duration kHelloTimeout = 5s;
constexpr size_t kMaxUnidentified = 256;
constexpr size_t kMoreForEachExpected = 4;
// Running out of descriptors is an error only if it lasts.
constexpr Duration kToleratedShortage = 2s;
// A sender whose lane does not work tries another rail at once.
constexpr Duration kRedialTimeout = 2500ms;
constexpr int kMaxAdmittedAtOnce = 64;
constexpr Duration kSweepInterval = 100ms;
constexpr Duration kTimeToStandBack = 2ms;

// A new socket's buffer always has room for it.
Status answer(const Fd& socket, const Hello& hello) {
  return tcp::sendSome(socket, std::as_bytes(std::span(&hello, 1))).status();
}

}  // namespace

std::string Acceptor::PendingAccept::name() const {
  const bool named = hello().verdict != Hello::Verdict::kFailed;
  return (named ? printable(hello().text) : "the peer") + " at " + from.address.text();
}

Result<Handle> Acceptor::listen(const Device& device) {
  auto token = randomValue<Token>();
  BRAID_TRY(token.status());
  const std::lock_guard lock(mutex_);
  const auto lead = static_cast<uint8_t>(nextLead_++ % device.members);
  Device led = device.ledBy(lead);
  const RailInfo& first = led.rail().info();
  auto listenAddresses = listenSockets_.describe(first.interface);
  BRAID_TRY(listenAddresses.status());
  BRAID_TRY(watchListenSockets());
  listeners_.emplace(*token, Listener{std::move(led)});
  return Handle{.token = *token,
                .fabric = first.fabric,
                .bulkLanes = static_cast<uint8_t>(first.capabilities.bulkLanes),
                .takesFallback = device.hasFallback(),
                .lead = lead,
                .listenAddresses = *listenAddresses};
}

Result<Acceptor::Accepted> Acceptor::take(const Token& token) {
  polled_.store(true, std::memory_order_relaxed);
  std::array<epoll_event, 64> room;
  const auto events = epoll_.wait(room, 0);
  const std::lock_guard lock(mutex_);
  handle(events);
  Listener& listener = listeners_.at(token);
  for (auto caller = listener.backlog.begin(); caller != listener.backlog.end(); ++caller) {
    const ConnectionKey key{token, *caller};
    const auto& connection = receivers_.at(key).connection;
    if (!connection->established()) continue;
    listener.backlog.erase(caller);
    listener.failure = {};
    return Accepted{connection, key};
  }
  if (!listener.failure.ok() && Clock::now() >= listener.failsAt) return listener.failure;
  if (!acceptFailure_.ok() && Clock::now() - acceptFailedAt_ > kToleratedShortage) return acceptFailure_;
  return Accepted();
}

void Acceptor::closeListener(const Token& token) {
  const std::lock_guard lock(mutex_);
  const auto closed = listeners_.extract(token);
  for (const Token& caller : closed.mapped().backlog) receivers_.erase({token, caller});
  dropUnexpected();
}

Result<std::vector<RailList::Entry>> Acceptor::openFor(const Device& device) {
  const std::lock_guard lock(mutex_);
  auto rails = listenSockets_.list(device);
  BRAID_TRY(watchListenSockets());
  return rails;
}

void Acceptor::answerFor(const ConnectionKey& key, std::shared_ptr<SendConnection> sender) {
  const std::lock_guard lock(mutex_);
  senders_.emplace(key, std::move(sender));
}

void Acceptor::forget(const ConnectionKey& key, CloseRecord closeRecord) {
  const std::lock_guard lock(mutex_);
  receivers_.erase(key);
  senders_.erase(key);
  closeRecords_.add(key, std::move(closeRecord));
  dropUnexpected();
}

void Acceptor::serve(Duration maxWait) {
  // While NCCL polls accept, its thread serves all callers, and this one would only fight it for the lock.
  if (polled_.exchange(false, std::memory_order_relaxed)) {
    std::this_thread::sleep_for(std::min(maxWait, kTimeToStandBack));
    if (polled_.load(std::memory_order_relaxed) && Clock::now() < nextSweep_ && !setupsNeedPolling_) return;
    maxWait = {};
  }
  if (setupsNeedPolling_) maxWait = std::min<Duration>(maxWait, 1ms);
  std::array<epoll_event, 64> room;
  const auto events =
      epoll_.wait(room, static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(maxWait).count()));
  const std::lock_guard lock(mutex_);
  handle(events);
  if (const Time now = Clock::now(); now >= nextSweep_ || setupsNeedPolling_) sweep(now);
}

void Acceptor::handle(std::span<const epoll_event> events) {
  for (const epoll_event& event : events) {
    const uint64_t key = event.data.u64;
    if (key < kFirstPendingKey) {
      admit(key);
    } else if (const auto pending = pendingAccepts_.find(key); pending != pendingAccepts_.end()) {
      step(pending);
    }
  }
}

Status Acceptor::watchListenSockets() {
  for (; watchedSockets_ < listenSockets_.sockets().size(); ++watchedSockets_) {
    BRAID_TRY(epoll_.watch(listenSockets_.sockets()[watchedSockets_].get(), EPOLLIN, watchedSockets_));
  }
  return {};
}

void Acceptor::admit(size_t listenAddress) {
  for (int i = 0; i < kMaxAdmittedAtOnce; ++i) {
    Endpoint from;
    auto socket = tcp::accept(listenSockets_.sockets()[listenAddress], from);
    if (acceptFailure_.ok() && !socket.ok()) acceptFailedAt_ = Clock::now();
    acceptFailure_ = socket.status();
    if (!socket.ok()) {
      // Out of descriptors. The listen address would ring for ever, so it is ignored until the next sweep.
      epoll_.forget(listenSockets_.sockets()[listenAddress].get());
      watchedSockets_ = 0;
      return;
    }
    if (!*socket || !epoll_.watch(socket->get(), EPOLLIN, ++lastPendingKey_).ok()) return;
    ++unidentified_;
    step(pendingAccepts_
             .emplace(lastPendingKey_, PendingAccept{std::move(*socket), from,
                                                     listenSockets_.interfaceOf(listenAddress), Clock::now()})
             .first);
    const size_t expected = listeners_.size() + receivers_.size() + senders_.size();
    if (unidentified_ > kMaxUnidentified + kMoreForEachExpected * expected) {
      dropUnknownCaller(
          std::ranges::find_if(pendingAccepts_, [](const auto& entry) { return !entry.second.setup; }),
          "too many callers have sent no hello");
    }
  }
}

void Acceptor::step(PendingAccepts::iterator pending) {
  PendingAccept& caller = pending->second;
  auto finished = caller.setup ? conclude(caller) : answerHello(caller);
  if (finished.ok()) {
    if (*finished) drop(pending);
  } else if (!caller.setup) {
    dropUnknownCaller(pending, finished.status().message());
  } else {
    noteFailure(caller, finished.status(), true);
    drop(pending);
  }
}

// True if the pending accept is a peer that has had its answer and gets no lane.
Result<bool> Acceptor::answerHello(PendingAccept& pending) {
  auto whole = pending.reader.read(pending.socket);
  if (!whole.ok() || !*whole) return whole;
  const Hello& hello = pending.hello();
  if (hello.verdict == Hello::Verdict::kQuorum) {
    epoll_.forget(pending.socket.get());
    if (quorumHandler_ && quorumHandler_(pending.socket, hello)) return true;
    (void)answer(pending.socket, {.verdict = Hello::Verdict::kUnknownToken});
    return Status(Blame::kPeer, "it names no communicator of this process");
  }
  if (const auto reply = answerOutright(hello)) {
    (void)answer(pending.socket, *reply);
    if (reply->verdict != Hello::Verdict::kUnknownToken) return true;
    return Status(Blame::kPeer, "its token belongs to no open listener");
  }
  pending.device = deviceFor(pending);
  Hello reply;
  const Status status = acceptLane(pending, reply);
  if (!status.ok()) {
    reply.setFailure(status);
    noteFailure(
        pending, status,
        status.blame() != Blame::kUsage && (pending.device.rails.size() > 1 || hello.railList.count > 1));
  }
  (void)answer(pending.socket, reply);  // if the caller has gone, that shows at the next step
  return !status.ok();
}

// Empty if the caller asks for a lane of a connection that lives or is expected.
std::optional<Hello> Acceptor::answerOutright(const Hello& hello) {
  const auto ended = [](const CloseRecord& closeRecord) {
    Hello reply{.landed = closeRecord.landed};
    reply.setFailure(closeRecord.cause);
    reply.verdict = Hello::Verdict::kEnded;
    return reply;
  };
  if (hello.verdict == Hello::Verdict::kReconnect) {
    if (const auto sender = senders_.find(hello.key()); sender != senders_.end()) {
      sender->second->onReconnectRequest(
          hello.epoch, {.cause = hello.failure(), .rail = hello.rail, .lasting = hello.lasting != 0});
      const auto closeRecord = sender->second->closeRecord();
      return closeRecord ? ended(*closeRecord) : Hello{.verdict = Hello::Verdict::kAccepted};
    }
  } else if (const auto receiver = receivers_.find(hello.key()); receiver != receivers_.end()) {
    const auto closeRecord = receiver->second.connection->closeRecord();
    return closeRecord ? std::optional(ended(*closeRecord)) : std::nullopt;
  }
  if (const CloseRecord* closeRecord = closeRecords_.find(hello.key())) return ended(*closeRecord);
  if (hello.verdict != Hello::Verdict::kReconnect && listeners_.contains(hello.token)) return std::nullopt;
  return Hello{.verdict = Hello::Verdict::kUnknownToken};
}

Device Acceptor::deviceFor(const PendingAccept& pending) const {
  const Hello& hello = pending.hello();
  if (const auto receiver = receivers_.find(hello.key()); receiver != receivers_.end())
    return receiver->second.device;
  const Device& device = listeners_.at(hello.token).device;
  // The sender begins on another fabric only if the two have nothing better in common.
  const Fabric& first = hello.railList.rails[0].fabric;
  const bool fallsBack = first != device.rail().info().fabric && device.hasFallback() &&
                         first == device.rail(device.firstFallback).info().fabric;
  return fallsBack ? device.fallenBack(pending.name()) : device;
}

Status Acceptor::acceptLane(PendingAccept& pending, Hello& reply) {
  const Hello& hello = pending.hello();
  if (!hello.railList.isSound()) return malformed("a hello with a damaged list of rails");
  const Device& device = pending.device;
  auto rails = listenSockets_.list(device);
  BRAID_TRY(rails.status());
  reply.railList = RailList::of(*rails, device.members);
  if (hello.verdict == Hello::Verdict::kFailed) return hello.failure();
  BRAID_TRY(hello.checkTunerDigest(tunerDigest_));

  auto index = railFor(pending);
  BRAID_TRY(index.status());
  Rail& rail = device.rail(*index);
  const bool roleFits = hello.role == LaneRole::kMessages ||
                        (hello.role == LaneRole::kReturn && rail.info().capabilities.needsReturnLane) ||
                        (hello.role == LaneRole::kBulk && hello.bulkIndex < kMaxBulkLanes);
  if (!roleFits) return malformed("a hello for a lane that was not offered");
  if (hello.role == LaneRole::kBulk && static_cast<size_t>(pending.socket.get()) > descriptorLimit() / 2) {
    return {Blame::kSystem, "it keeps its remaining descriptors for new connections (see `ulimit -n`)"};
  }
  BRAID_TRY(checkLink(rail));
  const auto receiver = receivers_.find(hello.key());
  if (receiver != receivers_.end()) BRAID_TRY(receiver->second.connection->admit(*index));

  auto setup = rail.openLane({Side::kReceiver, hello.role});
  BRAID_TRY(setup.status());
  BRAID_TRY((*setup)->meet(hello.offer));
  reply.verdict = Hello::Verdict::kAccepted;
  reply.offer = (*setup)->offer();
  reply.setText(processName());
  pending.setup = std::move(*setup);
  pending.rail = *index;
  if (Listener* listener = listenerAwaiting(hello.key())) listener->failure = {};
  --unidentified_;
  if (!rail.info().capabilities.ridesHandshake) setupsNeedPolling_ = true;
  return {};
}

// Where the socket is the lane, the listen address that it came through says which NIC it uses.
Result<uint8_t> Acceptor::railFor(const PendingAccept& pending) {
  const Device& device = pending.device;
  const Hello& hello = pending.hello();
  const auto fits = [&](size_t rail) { return device.rail(rail).info().fabric == hello.fabric; };
  if (hello.rail >= device.rails.size() || !fits(hello.rail)) {
    return Status(Blame::kUsage,
                  format("the sender uses %s and the receiver %s, and NCCL_BRAID_TRANSPORT allows "
                         "nothing that both have. Give every rank the same value",
                         printable(hello.fabric).c_str(), printable(device.rail().info().fabric).c_str()));
  }
  for (size_t rail = 0; device.can(hello.rail).ridesHandshake && rail < device.rails.size(); ++rail) {
    if (fits(rail) && device.rail(rail).info().interface == pending.interface)
      return static_cast<uint8_t>(rail);
  }
  return hello.rail;
}

// Null once the connection has been taken, or its listener has closed.
Acceptor::Listener* Acceptor::listenerAwaiting(const ConnectionKey& key) {
  const auto found = listeners_.find(key.token);
  if (found == listeners_.end() || closeRecords_.find(key) != nullptr) return nullptr;
  const bool taken = receivers_.contains(key) && std::ranges::count(found->second.backlog, key.caller) == 0;
  return taken ? nullptr : &found->second;
}

void Acceptor::noteFailure(const PendingAccept& pending, const Status& cause, bool mayPass) {
  Listener* listener = listenerAwaiting(pending.hello().key());
  if (listener == nullptr || pending.hello().role == LaneRole::kBulk) return;
  listener->failure = cause.within("accepting " + pending.name());
  const Duration timeout = host_.settings.peerTimeout;
  if (pending.hungUp) {
    listener->failsAt = timeout > Duration::zero() ? Clock::now() + timeout : Time::max();
  } else {
    listener->failsAt = mayPass ? Clock::now() + kRedialTimeout : Time();
  }
}

std::shared_ptr<RecvConnection> Acceptor::connectionFor(const PendingAccept& pending) const {
  const Device& device = pending.device;
  const Hello& hello = pending.hello();
  std::vector<Path> paths = planPaths(host_, device, hello.railList, std::nullopt);
  // Behind address translation the sender is seen at none of its own addresses.
  noteSeenAt(paths, pending.from.address);
  if (!paths.empty() && std::ranges::none_of(paths, &Path::proven))
    noteSeenAt(paths, paths[0].route.destination.address);
  PeerPaths peerPaths{device, pending.name(), std::move(paths), nullptr, host_.settings.peerTimeout};
  peerPaths.caller = dialFactoryFor({host_.settings, tunerDigest_, device, {}, hello.caller, hello.token});
  return std::make_shared<RecvConnection>(std::move(peerPaths));
}

// True once the pending accept has become a lane, or has turned out to be of no use.
Result<bool> Acceptor::conclude(PendingAccept& pending) {
  auto ready = pending.setup->ready();
  BRAID_TRY(ready.status());
  if (!*ready) setupsNeedPolling_ = true;
  if (!pending.committed) {
    std::byte commit{};
    auto bytes = tcp::receiveSome(pending.socket, {&commit, 1});
    pending.hungUp = !bytes.ok();
    BRAID_TRY(bytes.status());
    if (*bytes == 0) return false;
    if (commit == kGiveUp) return Status(Blame::kPeer, "the lane does not work; the peer's log says why");
    if (commit != kCommit) return malformed("the handshake does not end in a commit");
    pending.committed = true;
    epoll_.forget(pending.socket.get());
  }
  if (!*ready) return false;

  const Hello& hello = pending.hello();
  auto receiver = receivers_.find(hello.key());
  if (receiver == receivers_.end()) {
    if (hello.role == LaneRole::kBulk) return true;
    receiver = receivers_.emplace(hello.key(), Receiver{pending.device, connectionFor(pending)}).first;
    listeners_.at(hello.token).backlog.push_back(hello.caller);
  }
  if (receiver->second.device.rails != pending.device.rails) return true;  // its hellos disagree
  receiver->second.connection->attach({.lane = pending.setup->finish(std::move(pending.socket)),
                                       .role = hello.role,
                                       .bulkIndex = hello.bulkIndex,
                                       .rail = pending.rail,
                                       .epoch = hello.epoch,
                                       .from = pending.from.address});
  return true;
}

void Acceptor::dropUnknownCaller(PendingAccepts::iterator pending, const std::string& why) {
  ++recorder::processCounters.unknownCallers;
  // A health probe calls for as long as the job runs, so the lines thin out.
  if (++unknownCallers_ <= 16 || std::has_single_bit(unknownCallers_)) {
    log::detail(format("dropped an unknown caller from %s (%" PRIu64 " so far): %s",
                       pending->second.from.text().c_str(), unknownCallers_, why.c_str()));
  }
  drop(pending);
}

void Acceptor::drop(PendingAccepts::iterator pending) {
  if (!pending->second.setup) --unidentified_;
  if (pending->second.socket) epoll_.forget(pending->second.socket.get());
  pendingAccepts_.erase(pending);
}

void Acceptor::dropUnexpected() {
  for (auto next = pendingAccepts_.begin(); next != pendingAccepts_.end();) {
    const auto pending = next++;
    const ConnectionKey key = pending->second.hello().key();
    if (pending->second.setup && !receivers_.contains(key) && listenerAwaiting(key) == nullptr) drop(pending);
  }
}

void Acceptor::sweep(Time now) {
  nextSweep_ = now + kSweepInterval;
  setupsNeedPolling_ = false;
  (void)watchListenSockets();          // tried again at the next sweep
  if (!acceptFailure_.ok()) admit(0);  // finds out whether descriptors are still short
  for (auto next = pendingAccepts_.begin(); next != pendingAccepts_.end();) {
    const auto pending = next++;
    if (pending->second.setup) {
      step(pending);
    } else if (now - pending->second.since > kHelloTimeout) {
      dropUnknownCaller(pending, "it stayed silent");
    }
  }
}

}  // namespace braid
