#include "plugin/core/connect/acceptor.h"

#include <cinttypes>
#include <thread>

#include "plugin/base/util/log.h"
#include "plugin/base/os/random.h"
#include "plugin/base/util/text.h"
#include "plugin/core/connect/dialer.h"
#include "plugin/recorder/process_counters.h"

namespace braid {
namespace {

using namespace std::chrono_literals;

// A real peer that is dropped by either limit simply calls again.
constexpr Duration kTimeToGreet = 5s;
constexpr size_t kMostUnidentified = 256;
constexpr size_t kMoreForEachExpected = 4;
// Running out of descriptors is an error only if it lasts.
constexpr Duration kToleratedShortage = 2s;
// A sender whose lane does not work tries another rail at once.
constexpr Duration kTimeToCallAgain = 2500ms;
constexpr int kMostAdmittedAtOnce = 64;
constexpr Duration kSweepInterval = 100ms;
constexpr Duration kTimeToStandBack = 2ms;

// A new socket's buffer always has room for it.
Status answer(const Fd& socket, const Greeting& greeting) {
  return tcp::sendSome(socket, std::as_bytes(std::span(&greeting, 1))).status();
}

}  // namespace

std::string Acceptor::Visitor::name() const {
  const bool named = greeting().verdict != Greeting::Verdict::kFailed;
  return (named ? printable(greeting().text) : "the peer") + " at " + from.address.text();
}

Result<Handle> Acceptor::listen(const Device& device) {
  auto token = randomValue<Token>();
  BRAID_TRY(token.status());
  const std::lock_guard lock(mutex_);
  const auto lead = static_cast<uint8_t>(nextLead_++ % device.members);
  Device led = device.ledBy(lead);
  const RailInfo& first = led.rail().info();
  auto doors = doors_.describe(first.interface);
  BRAID_TRY(doors.status());
  BRAID_TRY(watchDoors());
  listeners_.emplace(*token, Listener{std::move(led)});
  return Handle{.token = *token,
                .fabric = first.fabric,
                .bulkLanes = static_cast<uint8_t>(first.capabilities.bulkLanes),
                .takesFallback = device.hasFallback(),
                .lead = lead,
                .doors = *doors};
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
  if (!doorFailure_.ok() && Clock::now() - doorFailedAt_ > kToleratedShortage) return doorFailure_;
  return Accepted();
}

void Acceptor::closeListener(const Token& token) {
  const std::lock_guard lock(mutex_);
  const auto closed = listeners_.extract(token);
  for (const Token& caller : closed.mapped().backlog) receivers_.erase({token, caller});
  dismissUnexpected();
}

Result<std::vector<Roster::Entry>> Acceptor::openFor(const Device& device) {
  const std::lock_guard lock(mutex_);
  auto rails = doors_.list(device);
  BRAID_TRY(watchDoors());
  return rails;
}

void Acceptor::answerFor(const ConnectionKey& key, std::shared_ptr<SendConnection> sender) {
  const std::lock_guard lock(mutex_);
  senders_.emplace(key, std::move(sender));
}

void Acceptor::forget(const ConnectionKey& key, Farewell farewell) {
  const std::lock_guard lock(mutex_);
  receivers_.erase(key);
  senders_.erase(key);
  farewells_.add(key, std::move(farewell));
  dismissUnexpected();
}

void Acceptor::serve(Duration patience) {
  // While NCCL polls accept, its thread serves all callers, and this one would only fight it for the lock.
  if (polled_.exchange(false, std::memory_order_relaxed)) {
    std::this_thread::sleep_for(std::min(patience, kTimeToStandBack));
    if (polled_.load(std::memory_order_relaxed) && Clock::now() < nextSweep_ && !setupsNeedPolling_) return;
    patience = {};
  }
  if (setupsNeedPolling_) patience = std::min<Duration>(patience, 1ms);
  std::array<epoll_event, 64> room;
  const auto events =
      epoll_.wait(room, static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(patience).count()));
  const std::lock_guard lock(mutex_);
  handle(events);
  if (const Time now = Clock::now(); now >= nextSweep_ || setupsNeedPolling_) sweep(now);
}

void Acceptor::handle(std::span<const epoll_event> events) {
  for (const epoll_event& event : events) {
    const uint64_t key = event.data.u64;
    if (key < kFirstVisitor) {
      admit(key);
    } else if (const auto visitor = visitors_.find(key); visitor != visitors_.end()) {
      step(visitor);
    }
  }
}

Status Acceptor::watchDoors() {
  for (; watchedDoors_ < doors_.sockets().size(); ++watchedDoors_) {
    BRAID_TRY(epoll_.watch(doors_.sockets()[watchedDoors_].get(), EPOLLIN, watchedDoors_));
  }
  return {};
}

void Acceptor::admit(size_t door) {
  for (int i = 0; i < kMostAdmittedAtOnce; ++i) {
    Endpoint from;
    auto socket = tcp::accept(doors_.sockets()[door], from);
    if (doorFailure_.ok() && !socket.ok()) doorFailedAt_ = Clock::now();
    doorFailure_ = socket.status();
    if (!socket.ok()) {
      // Out of descriptors. The door would ring for ever, so it is ignored until the next sweep.
      epoll_.forget(doors_.sockets()[door].get());
      watchedDoors_ = 0;
      return;
    }
    if (!*socket || !epoll_.watch(socket->get(), EPOLLIN, ++lastVisitor_).ok()) return;
    ++unidentified_;
    step(visitors_
             .emplace(lastVisitor_, Visitor{std::move(*socket), from, doors_.interfaceOf(door), Clock::now()})
             .first);
    const size_t expected = listeners_.size() + receivers_.size() + senders_.size();
    if (unidentified_ > kMostUnidentified + kMoreForEachExpected * expected) {
      dropStranger(std::ranges::find_if(visitors_, [](const auto& entry) { return !entry.second.setup; }),
                   "too many callers have not greeted");
    }
  }
}

void Acceptor::step(Visitors::iterator visitor) {
  Visitor& caller = visitor->second;
  auto finished = caller.setup ? conclude(caller) : greet(caller);
  if (finished.ok()) {
    if (*finished) dismiss(visitor);
  } else if (!caller.setup) {
    dropStranger(visitor, finished.status().message());
  } else {
    noteFailure(caller, finished.status(), true);
    dismiss(visitor);
  }
}

// True if the visitor is a peer that has had its answer and gets no lane.
Result<bool> Acceptor::greet(Visitor& visitor) {
  auto whole = visitor.reader.read(visitor.socket);
  if (!whole.ok() || !*whole) return whole;
  const Greeting& greeting = visitor.greeting();
  if (greeting.verdict == Greeting::Verdict::kQuorum) {
    epoll_.forget(visitor.socket.get());
    if (quorumHandler_ && quorumHandler_(visitor.socket, greeting)) return true;
    (void)answer(visitor.socket, {.verdict = Greeting::Verdict::kUnknownToken});
    return Status(Blame::kPeer, "it names no communicator of this process");
  }
  if (const auto reply = answerOutright(greeting)) {
    (void)answer(visitor.socket, *reply);
    if (reply->verdict != Greeting::Verdict::kUnknownToken) return true;
    return Status(Blame::kPeer, "its token belongs to no open listener");
  }
  visitor.device = deviceFor(visitor);
  Greeting reply;
  const Status status = welcome(visitor, reply);
  if (!status.ok()) {
    reply.setFailure(status);
    noteFailure(
        visitor, status,
        status.blame() != Blame::kUsage && (visitor.device.rails.size() > 1 || greeting.roster.count > 1));
  }
  (void)answer(visitor.socket, reply);  // if the caller has gone, that shows at the next step
  return !status.ok();
}

// Empty if the caller asks for a lane of a connection that lives or is expected.
std::optional<Greeting> Acceptor::answerOutright(const Greeting& greeting) {
  const auto ended = [](const Farewell& farewell) {
    Greeting reply{.landed = farewell.landed};
    reply.setFailure(farewell.cause);
    reply.verdict = Greeting::Verdict::kEnded;
    return reply;
  };
  if (greeting.verdict == Greeting::Verdict::kComplaint) {
    if (const auto sender = senders_.find(greeting.key()); sender != senders_.end()) {
      sender->second->heedComplaint(
          greeting.epoch,
          {.cause = greeting.failure(), .rail = greeting.rail, .lasting = greeting.lasting != 0});
      const auto farewell = sender->second->farewell();
      return farewell ? ended(*farewell) : Greeting{.verdict = Greeting::Verdict::kWelcome};
    }
  } else if (const auto receiver = receivers_.find(greeting.key()); receiver != receivers_.end()) {
    const auto farewell = receiver->second.connection->farewell();
    return farewell ? std::optional(ended(*farewell)) : std::nullopt;
  }
  if (const Farewell* farewell = farewells_.find(greeting.key())) return ended(*farewell);
  if (greeting.verdict != Greeting::Verdict::kComplaint && listeners_.contains(greeting.token))
    return std::nullopt;
  return Greeting{.verdict = Greeting::Verdict::kUnknownToken};
}

Device Acceptor::deviceFor(const Visitor& visitor) const {
  const Greeting& greeting = visitor.greeting();
  if (const auto receiver = receivers_.find(greeting.key()); receiver != receivers_.end())
    return receiver->second.device;
  const Device& device = listeners_.at(greeting.token).device;
  // The sender begins on another fabric only if the two have nothing better in common.
  const Fabric& first = greeting.roster.rails[0].fabric;
  const bool fallsBack = first != device.rail().info().fabric && device.hasFallback() &&
                         first == device.rail(device.firstFallback).info().fabric;
  return fallsBack ? device.fallenBack(visitor.name()) : device;
}

Status Acceptor::welcome(Visitor& visitor, Greeting& reply) {
  const Greeting& greeting = visitor.greeting();
  if (!greeting.roster.isSound()) return malformed("a greeting with a damaged list of rails");
  const Device& device = visitor.device;
  auto rails = doors_.list(device);
  BRAID_TRY(rails.status());
  reply.roster = Roster::of(*rails, device.members);
  if (greeting.verdict == Greeting::Verdict::kFailed) return greeting.failure();
  BRAID_TRY(greeting.checkAgreement(agreement_));

  auto index = railFor(visitor);
  BRAID_TRY(index.status());
  Rail& rail = device.rail(*index);
  const bool roleFits = greeting.role == LaneRole::kMessages ||
                        (greeting.role == LaneRole::kReturn && rail.info().capabilities.needsReturnLane) ||
                        (greeting.role == LaneRole::kBulk && greeting.bulkIndex < kMostBulkLanes);
  if (!roleFits) return malformed("a greeting for a lane that was not offered");
  if (greeting.role == LaneRole::kBulk && static_cast<size_t>(visitor.socket.get()) > descriptorLimit() / 2) {
    return {Blame::kSystem, "it keeps its remaining descriptors for new connections (see `ulimit -n`)"};
  }
  BRAID_TRY(checkLink(rail));
  const auto receiver = receivers_.find(greeting.key());
  if (receiver != receivers_.end()) BRAID_TRY(receiver->second.connection->admit(*index));

  auto setup = rail.openLane({Side::kReceiver, greeting.role});
  BRAID_TRY(setup.status());
  BRAID_TRY((*setup)->meet(greeting.offer));
  reply.verdict = Greeting::Verdict::kWelcome;
  reply.offer = (*setup)->offer();
  reply.setText(processName());
  visitor.setup = std::move(*setup);
  visitor.rail = *index;
  if (Listener* listener = listenerAwaiting(greeting.key())) listener->failure = {};
  --unidentified_;
  if (!rail.info().capabilities.ridesHandshake) setupsNeedPolling_ = true;
  return {};
}

// Where the socket is the lane, the door that it came through says which NIC it uses.
Result<uint8_t> Acceptor::railFor(const Visitor& visitor) {
  const Device& device = visitor.device;
  const Greeting& greeting = visitor.greeting();
  const auto fits = [&](size_t rail) { return device.rail(rail).info().fabric == greeting.fabric; };
  if (greeting.rail >= device.rails.size() || !fits(greeting.rail)) {
    return Status(Blame::kUsage,
                  format("the sender uses %s and the receiver %s, and NCCL_BRAID_TRANSPORT allows "
                         "nothing that both have. Give every rank the same value",
                         printable(greeting.fabric).c_str(), printable(device.rail().info().fabric).c_str()));
  }
  for (size_t rail = 0; device.can(greeting.rail).ridesHandshake && rail < device.rails.size(); ++rail) {
    if (fits(rail) && device.rail(rail).info().interface == visitor.interface)
      return static_cast<uint8_t>(rail);
  }
  return greeting.rail;
}

// Null once the connection has been taken, or its listener has closed.
Acceptor::Listener* Acceptor::listenerAwaiting(const ConnectionKey& key) {
  const auto found = listeners_.find(key.token);
  if (found == listeners_.end() || farewells_.find(key) != nullptr) return nullptr;
  const bool taken = receivers_.contains(key) && std::ranges::count(found->second.backlog, key.caller) == 0;
  return taken ? nullptr : &found->second;
}

void Acceptor::noteFailure(const Visitor& visitor, const Status& cause, bool mayPass) {
  Listener* listener = listenerAwaiting(visitor.greeting().key());
  if (listener == nullptr || visitor.greeting().role == LaneRole::kBulk) return;
  listener->failure = cause.within("accepting " + visitor.name());
  const Duration timeout = host_.settings.peerTimeout;
  if (visitor.hungUp) {
    listener->failsAt = timeout > Duration::zero() ? Clock::now() + timeout : Time::max();
  } else {
    listener->failsAt = mayPass ? Clock::now() + kTimeToCallAgain : Time();
  }
}

std::shared_ptr<RecvConnection> Acceptor::connectionFor(const Visitor& visitor) const {
  const Device& device = visitor.device;
  const Greeting& greeting = visitor.greeting();
  std::vector<Path> paths = planPaths(host_, device, greeting.roster, std::nullopt);
  // Behind address translation the sender is seen at none of its own addresses.
  noteSeenAt(paths, visitor.from.address);
  if (!paths.empty() && std::ranges::none_of(paths, &Path::proven))
    noteSeenAt(paths, paths[0].route.destination.address);
  Reach reach{device, visitor.name(), std::move(paths), nullptr, host_.settings.peerTimeout};
  reach.caller = callerFor({host_.settings, agreement_, device, {}, greeting.caller, greeting.token});
  return std::make_shared<RecvConnection>(std::move(reach));
}

// True once the visitor has become a lane, or has turned out to be of no use.
Result<bool> Acceptor::conclude(Visitor& visitor) {
  auto ready = visitor.setup->ready();
  BRAID_TRY(ready.status());
  if (!*ready) setupsNeedPolling_ = true;
  if (!visitor.committed) {
    std::byte commit{};
    auto bytes = tcp::receiveSome(visitor.socket, {&commit, 1});
    visitor.hungUp = !bytes.ok();
    BRAID_TRY(bytes.status());
    if (*bytes == 0) return false;
    if (commit == kGiveUp) return Status(Blame::kPeer, "the lane does not work; the peer's log says why");
    if (commit != kCommit) return malformed("the handshake does not end in a commit");
    visitor.committed = true;
    epoll_.forget(visitor.socket.get());
  }
  if (!*ready) return false;

  const Greeting& greeting = visitor.greeting();
  auto receiver = receivers_.find(greeting.key());
  if (receiver == receivers_.end()) {
    if (greeting.role == LaneRole::kBulk) return true;
    receiver = receivers_.emplace(greeting.key(), Receiver{visitor.device, connectionFor(visitor)}).first;
    listeners_.at(greeting.token).backlog.push_back(greeting.caller);
  }
  if (receiver->second.device.rails != visitor.device.rails) return true;  // its greetings disagree
  receiver->second.connection->attach({.lane = visitor.setup->finish(std::move(visitor.socket)),
                                       .role = greeting.role,
                                       .bulkIndex = greeting.bulkIndex,
                                       .rail = visitor.rail,
                                       .epoch = greeting.epoch,
                                       .from = visitor.from.address});
  return true;
}

void Acceptor::dropStranger(Visitors::iterator visitor, const std::string& why) {
  ++recorder::tallies.strangers;
  // A health probe calls for as long as the job runs, so the lines thin out.
  if (++strangers_ <= 16 || std::has_single_bit(strangers_)) {
    log::detail(format("dropped a stranger from %s (%" PRIu64 " so far): %s",
                       visitor->second.from.text().c_str(), strangers_, why.c_str()));
  }
  dismiss(visitor);
}

void Acceptor::dismiss(Visitors::iterator visitor) {
  if (!visitor->second.setup) --unidentified_;
  if (visitor->second.socket) epoll_.forget(visitor->second.socket.get());
  visitors_.erase(visitor);
}

void Acceptor::dismissUnexpected() {
  for (auto next = visitors_.begin(); next != visitors_.end();) {
    const auto visitor = next++;
    const ConnectionKey key = visitor->second.greeting().key();
    if (visitor->second.setup && !receivers_.contains(key) && listenerAwaiting(key) == nullptr)
      dismiss(visitor);
  }
}

void Acceptor::sweep(Time now) {
  nextSweep_ = now + kSweepInterval;
  setupsNeedPolling_ = false;
  (void)watchDoors();                // tried again at the next sweep
  if (!doorFailure_.ok()) admit(0);  // finds out whether descriptors are still short
  for (auto next = visitors_.begin(); next != visitors_.end();) {
    const auto visitor = next++;
    if (visitor->second.setup) {
      step(visitor);
    } else if (now - visitor->second.since > kTimeToGreet) {
      dropStranger(visitor, "it stayed silent");
    }
  }
}

}  // namespace braid
