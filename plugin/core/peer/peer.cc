#include "plugin/core/peer/peer.h"

#include "plugin/core/peer/liveness_detector.h"

namespace braid {

Peer::Control Peer::controlOn(const Route& route,
                              const std::function<std::shared_ptr<ControlDial>()>& startDial, Time now) {
  const std::lock_guard lock(mutex_);
  for (const Dialed& dialed : dialed_) {
    if (dialed.route == route && !dialed.socket->isRetired()) return {dialed.socket};
  }
  std::erase_if(dialing_, [&](const Dialing& dialing) {
    return dialing.dial.expired() || now - dialing.since >= timing::kRedialAfter;
  });
  for (const Dialing& dialing : dialing_) {
    if (auto dial = dialing.route == route ? dialing.dial.lock() : nullptr) return {nullptr, std::move(dial)};
  }
  auto dial = startDial();
  dialing_.push_back({route, dial, now});
  return {nullptr, std::move(dial)};
}

void Peer::addDialed(const Route& route, std::shared_ptr<ControlSocket> socket) {
  const std::lock_guard lock(mutex_);
  std::erase_if(dialing_, [&](const Dialing& dialing) { return dialing.route == route; });
  if (!socket) return;
  for (const Dialed& older : dialed_) {
    if (older.route == route) older.socket->retire();
  }
  dialed_.push_back({route, std::move(socket)});
}

void Peer::addAccepted(std::shared_ptr<ControlSocket> socket) {
  const std::lock_guard lock(mutex_);
  accepted_.push_back(std::move(socket));
}

std::shared_ptr<ControlSocket> Peer::accepted(uint32_t number) const {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(accepted_, number, &ControlSocket::number);
  return found == accepted_.end() || (*found)->isRetired() ? nullptr : *found;
}

void Peer::noteHeard(const IpAddress& address, Time now) {
  const std::lock_guard lock(mutex_);
  heardAt_ = now;
  if (std::ranges::count(seenAt_, address) == 0) seenAt_.push_back(address);
}

PeerEvidence Peer::evidence(Time now) const {
  const std::lock_guard lock(mutex_);
  return {heardAt_, closedAt_, dials_.refusedAt(seenAt_), !dialed_.empty() || !accepted_.empty(),
          dials_.peerIsSlow(now)};
}

void Peer::noteAllSilent(Time now) {
  const std::lock_guard lock(mutex_);
  allSilentAt_ = now;
}

bool Peer::wasAllSilent(Time now) const {
  const std::lock_guard lock(mutex_);
  return now - timing::kGraceAfterAllSilent < allSilentAt_;
}

void Peer::tell(const Event& event, uint32_t pair, uint32_t otherPair) {
  braid::tell(event, isNews(event.kind, pair, otherPair));
}

bool Peer::isNews(Event::Kind kind, uint32_t pair, uint32_t otherPair) {
  if (kind == Event::Kind::kMemberMissing && isMissing(pair)) return false;
  const std::lock_guard lock(mutex_);
  if (kind == Event::Kind::kPathLost || kind == Event::Kind::kMemberMissing)
    return missing_.emplace(pair, otherPair).second;
  const Time now = timing::now();
  const auto [told, isFirst] = told_.try_emplace({kind, pair}, now);
  const bool restores = kind == Event::Kind::kPathRestored && forgetMissing(pair);
  const bool recurs = kind != Event::Kind::kFewerBulkLanes && kind != Event::Kind::kOtherRoute &&
                      kind != Event::Kind::kOtherRail && kind != Event::Kind::kSlowLane &&
                      now - told->second > timing::kSameEvent;
  if (restores || recurs) told->second = now;
  return isFirst || restores || recurs;
}

bool Peer::isMissing(uint32_t pair) const {
  const std::lock_guard lock(mutex_);
  const auto next = missing_.lower_bound({pair, 0});
  return next != missing_.end() && next->first == pair;
}

void Peer::noteInUse(uint32_t pair) {
  const std::lock_guard lock(mutex_);
  forgetMissing(pair);
  laneFailures_.erase(pair);
}

void Peer::noteLaneFailure(uint32_t pair, const Status& cause) {
  const std::lock_guard lock(mutex_);
  laneFailures_[pair] = {cause, timing::now()};
}

Status Peer::laneFailure(uint32_t pair) const {
  const std::lock_guard lock(mutex_);
  const auto known = laneFailures_.find(pair);
  const bool holds =
      known != laneFailures_.end() && timing::now() - known->second.second < timing::kLaneFailureLifetime;
  return holds ? known->second.first : Status();
}

bool Peer::forgetMissing(uint32_t pair) {
  return std::erase_if(missing_, [&](const auto& entry) { return entry.first == pair; }) > 0;
}

// An accepted control socket is left to its dialer, which may want it again, unless its path is dead.
bool Peer::onTick(bool inUse, Time now) {
  const std::lock_guard lock(mutex_);
  if (inUse) usedAt_ = now;
  // A connection that the close was about has seen it on its own lanes by then.
  if (closedAt_ && now - *closedAt_ > timing::kClosedAndNotResumed) closedAt_.reset();
  const auto answers = [](const auto& socket) { return !isSilent(socket->lastHealth()); };
  const bool someAnswer =
      std::ranges::any_of(dialed_, answers, &Dialed::socket) || std::ranges::any_of(accepted_, answers);
  const auto hasEnded = [&](const std::shared_ptr<ControlSocket>& socket, bool isSpare) {
    if (socket.use_count() == 1 && (isSpare || (someAnswer && !answers(socket))))
      socket->abort(errors::controlSocketLost());
    const Status ending = socket->onTick(now);
    if (ending.code() == Code::kClosed) closedAt_ = now;
    return !ending.ok();
  };
  const bool unused = now - usedAt_ > timing::kPeerLinger;
  std::erase_if(dialed_, [&](const Dialed& dialed) {
    return hasEnded(dialed.socket, unused || dialed.socket->isRetired());
  });
  std::erase_if(accepted_, [&](const auto& socket) { return hasEnded(socket, false); });
  return !unused || !dialed_.empty() || !accepted_.empty();
}

std::shared_ptr<Peer> Peers::of(ProcessId process) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Peer>& peer = peers_[process];
  if (!peer) peer = std::make_shared<Peer>(work_);
  return peer;
}

void Peers::onTick(Time now) {
  std::unique_lock lock(mutex_);
  // Only this thread erases, so the place in the map stays valid while the lock is let go.
  for (auto next = peers_.begin(); next != peers_.end();) {
    const bool inUse = next->second.use_count() > 1;
    lock.unlock();
    const bool remains = next->second->onTick(inUse, now);
    lock.lock();
    next = remains || next->second.use_count() > 1 ? std::next(next) : peers_.erase(next);
  }
}

}  // namespace braid
