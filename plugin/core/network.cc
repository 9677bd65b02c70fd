#include "plugin/core/network.h"

#include <cstring>
#include <thread>

#include "plugin/base/util/log.h"
#include "plugin/base/util/text.h"
#include "plugin/transport/linger.h"

namespace braid {
namespace {

Ticket newTicket() {
  static std::atomic<Ticket> last{0};
  return ++last;
}

}  // namespace

void Network::setTuning(TunerDigest tunerDigest, Acceptor::QuorumHandler handler) {
  tunerDigest_ = std::move(tunerDigest);
  acceptor_.setQuorumHandler(std::move(handler));
}

Ticket Network::openContext(int trafficClass, PeerObserver observer, wire::EagerLimits maxEagerLimits) {
  const std::lock_guard lock(mutex_);
  return contexts_.emplace(newTicket(), Context{trafficClass, std::move(observer), maxEagerLimits})
      .first->first;
}

void Network::introduce(Ticket listener, const void* handle) {
  std::unique_lock lock(mutex_);
  const auto found = listeners_.find(listener);
  if (found == listeners_.end()) return;
  const Listener own = found->second;
  lock.unlock();
  auto device = devices_.device(own.device);
  auto theirs = Handle::read(handle);
  if (!device.ok() || !theirs.ok()) return;  // the connect reports it
  const auto routes = planRoutes(devices_.host(), device->rail().info().interface, theirs->listenAddresses);
  if (!routes.empty()) notePeer(own.context, routes[0]);
}

void Network::notePeer(Ticket context, const Route& route) {
  std::unique_lock lock(mutex_);
  const auto found = contexts_.find(context);
  const PeerObserver observer = found == contexts_.end() ? nullptr : found->second.observer;
  lock.unlock();
  if (observer) observer(route);
}

Result<Ticket> Network::listen(Ticket context, int device, void* handle) {
  auto own = devices_.device(device);
  BRAID_TRY(own.status());
  BRAID_TRY(startBackground());
  auto token = plane_.newToken();
  BRAID_TRY(token.status());
  const auto lead = static_cast<uint8_t>(nextLead_++ % own->members);
  const Device led = own->ledBy(lead);
  const RailInfo& first = led.rail().info();
  auto listenAddresses = sockets_.listenAddressesOf(first.interface);
  BRAID_TRY(listenAddresses.status());
  plane_.directory.addListener(*token, led);
  const Handle made{.token = *token,
                    .fabric = first.fabric,
                    .bulkLanes = static_cast<uint8_t>(first.capabilities.bulkLanes),
                    .takesFallback = own->hasFallback(),
                    .lead = lead,
                    .listenAddresses = *listenAddresses};
  std::memcpy(handle, &made, sizeof made);
  const std::lock_guard lock(mutex_);
  return listeners_.emplace(newTicket(), Listener{context, *token, device}).first->first;
}

Result<SendConnection*> Network::connect(Ticket context, int device, int trafficClass, void* handle) {
  auto own = devices_.device(device);
  BRAID_TRY(own.status());
  auto theirs = Handle::read(handle);
  BRAID_TRY(theirs.status());
  BRAID_TRY(startBackground());
  auto attempt = attemptFor(context, *own, trafficClass, *theirs);
  BRAID_TRY(attempt.status());
  std::memcpy(handle, &*theirs, sizeof(Handle));

  auto connection = (*attempt)->poll();
  if (connection.ok() && !*connection) return nullptr;
  const ConnectionKey key{(*attempt)->caller(), theirs->token};
  if (connection.ok()) {
    record(**connection, (*attempt)->caller(), device);
    notePeer(context, (*attempt)->route());
  }
  const std::lock_guard lock(mutex_);
  attempts_.erase(theirs->attempt);
  BRAID_TRY(connection.status());
  ++unclosed_;
  connections_.emplace(connection->get(), Open{*connection, key});
  return connection->get();
}

Result<RecvConnection*> Network::accept(Ticket listener) {
  std::unique_lock lock(mutex_);
  const auto found = listeners_.find(listener);
  if (found == listeners_.end())
    return Status(Blame::kUsage, "accept was called on a listener that is closed");
  found->second.unpolledSince = Time::max();
  const Token token = found->second.token;
  const int device = found->second.device;
  lock.unlock();

  auto accepted = plane_.directory.take(token);
  if (!accepted.ok() || !accepted->connection) {
    const Status polled = acceptor_.poll();
    accepted = plane_.directory.take(token);
    if (accepted.ok() && !accepted->connection)
      return polled.ok() ? Result<RecvConnection*>(nullptr) : polled;
  }
  BRAID_TRY(accepted.status());
  record(*accepted->connection, accepted->key.caller, device);
  lock.lock();
  ++unclosed_;
  connections_.emplace(accepted->connection.get(), Open{accepted->connection, accepted->key});
  return accepted->connection.get();
}

void Network::closeListener(Ticket listener) {
  std::unique_lock lock(mutex_);
  const auto closed = listeners_.extract(listener);
  lock.unlock();
  if (closed) plane_.directory.closeListener(closed.mapped().token);
}

void Network::close(Connection* connection) {
  std::unique_lock lock(mutex_);
  const auto found = connections_.find(connection);
  if (found == connections_.end()) return;  // inherited through fork
  const std::shared_ptr<Connection> kept = found->second.connection;
  found->second.closed = true;
  const bool wasLast = --unclosed_ == 0;
  lock.unlock();
  kept->close();
  // The process may exit next, and then only what the kernel has will arrive.
  linger([&](Duration maxWait) {
    for (const Time start = timing::now(); kept->holdsOnlyCopy();
         std::this_thread::sleep_for(timing::kFastPoll)) {
      if (timing::now() - start >= maxWait) return false;
    }
    return true;
  });
  releaseIfEnded(*kept);
  if (wasLast) recorder_.recordEnd();
}

// Records are passed around, so they get too little of the token to be of use to a caller.
void Network::record(Connection& connection, const Token& caller, int device) {
  uint64_t id = 0;
  std::memcpy(&id, caller.data(), 6);
  connection.recordIn(recorder_, id, devices_.properties(device)->name);
}

void Network::releaseIfEnded(Connection& connection) {
  auto closeRecord = connection.closeRecord();
  if (!closeRecord) return;
  std::unique_lock lock(mutex_);
  const auto released = connections_.extract(&connection);
  lock.unlock();
  if (released) plane_.directory.forget(released.mapped().key, std::move(*closeRecord));
}

bool Network::reclaim(Ticket context) {
  std::vector<Ticket> listeners;
  {
    const std::lock_guard lock(mutex_);
    if (contexts_.erase(context) == 0) return false;
    for (const auto& [ticket, listener] : listeners_) {
      if (listener.context == context) listeners.push_back(ticket);
    }
    std::erase_if(attempts_, [&](const auto& entry) {
      if (entry.second.context == context) entry.second.attempt->cancel();
      return entry.second.context == context;
    });
  }
  for (const Ticket listener : listeners) closeListener(listener);
  return true;
}

// Notes a new attempt in the handle, which NCCL brings back with each retry.
Result<std::shared_ptr<ConnectAttempt>> Network::attemptFor(Ticket context, const Device& device,
                                                            int trafficClass, Handle& handle) {
  const std::lock_guard lock(mutex_);
  if (const auto found = attempts_.find(handle.attempt); found != attempts_.end())
    return found->second.attempt;
  // With no fabric in common the call is still made, so that the receiver refuses it and both ends fail.
  const bool fallsBack =
      handle.fabric != device.rail().info().fabric && handle.takesFallback != 0 && device.hasFallback();
  const Device own = fallsBack ? device.fallenBack(handle.listenAddresses[0].address.text() +
                                                   ", which chose " + printable(handle.fabric))
                               : device.ledBy(handle.lead);
  const auto known = contexts_.find(context);
  if (trafficClass < 0 && known != contexts_.end()) trafficClass = known->second.trafficClass;
  auto caller = plane_.newToken();
  BRAID_TRY(caller.status());
  BRAID_TRY(sockets_.railListOf(own).status());  // a sender listens too
  const std::vector<Route> routes =
      planRoutes(devices_.host(), own.rail().info().interface, handle.listenAddresses);
  if (routes.empty()) return Status(Blame::kUsage, "the peer's handle is damaged");
  handle.attempt = newTicket();
  auto attempt = std::make_shared<ConnectAttempt>(
      DialPlan{plane_, plane_.peers.of(processOf(handle.token)), own, handle.token, *caller, trafficClass,
               own.rails[0]->nextTurn()},
      routes, fallsBack ? own.can().bulkLanes : handle.bulkLanes);
  if (known != contexts_.end()) attempt->maxEagerLimits = known->second.maxEagerLimits;
  attempts_.emplace(handle.attempt, Attempt{context, attempt});
  return attempt;
}

Status Network::startBackground() {
  const std::lock_guard lock(mutex_);
  if (backgroundRuns_) return {};
  makeRoomForDescriptors();
  BRAID_TRY(startThread("braid", [this] { runBackground(); }));
  backgroundRuns_ = true;
  return {};
}

// NCCL calls accept only after it has exchanged handles with the peer, so the peer has not come.
void Network::warnOfUnpolledListener() {
  const Duration timeout = devices_.host().settings.peerTimeout;
  const Duration maxWait = timeout > Duration::zero()
                               ? std::min(timeout, timing::kUnpolledListenerWorthAWarning)
                               : timing::kUnpolledListenerWorthAWarning;
  const Time longAgo = timing::now() - maxWait;
  if (warnedOfListener_ || tunerDigest_.digest == 0 ||
      std::ranges::none_of(listeners_,
                           [&](const auto& entry) { return entry.second.unpolledSince < longAgo; })) {
    return;
  }
  warnedOfListener_ = true;
  log::alert(
      "NCCL has long been waiting for a peer to set up a connection. A rank is late, or the ranks differ in "
      "NCCL_ALGO, NCCL_PROTO or NCCL_BRAID_DETERMINISTIC");
}

void Network::runBackground() {
  const Duration untilTick = std::max(nextTick_ - timing::now(), Duration::zero());
  acceptor_.serve(hasWork_ ? std::min(untilTick, timing::kFastPoll) : untilTick);
  if (timing::now() >= nextTick_) tick();
  hasWork_ = plane_.work.runAll();
}

void Network::tick() {
  std::vector<std::shared_ptr<ConnectAttempt>> attempts;
  std::vector<Open> connections;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [ticket, entry] : attempts_) attempts.push_back(entry.attempt);
    for (const auto& [key, entry] : connections_) connections.push_back(entry);
    warnOfUnpolledListener();
  }
  for (const auto& attempt : attempts) attempt->onTick();
  if (!connections.empty()) devices_.watchLinks();
  plane_.peers.onTick(timing::now());
  for (const Open& open : connections) {
    open.connection->onTick();
    if (open.closed) releaseIfEnded(*open.connection);
  }
  nextTick_ = timing::now() + timing::kTick;
}

}  // namespace braid
