#include "plugin/core/connect/connect_attempt.h"

#include <numeric>

#include "plugin/base/util/text.h"
#include "plugin/core/control_plane.h"

namespace braid {
namespace {

constexpr uint32_t kMaxBackoffGrowth = 10;  // unless the user counts the retries

}  // namespace

ConnectAttempt::ConnectAttempt(DialPlan plan, const std::vector<Route>& routes, uint32_t bulkLanes)
    : caller_(plan.caller),
      bulkLanes_(bulkLanes),
      plan_(plan),
      candidates_{.peer = plan.peer, .device = plan.device, .dialFactory = dialFactoryFor(plan)} {
  std::vector<Path> paths;
  paths.reserve(routes.size());
  for (const Route& route : routes) paths.push_back({route});
  search(std::move(paths), true);
}

void ConnectAttempt::search(std::vector<Path> paths, bool isGuess) {
  search_.reset();
  candidates_.paths = std::move(paths);
  errors_.assign(candidates_.paths.size(), 0);
  PathSearch::Plan plan{
      .order = std::vector<size_t>(errors_.size()), .pace = Pace::kConnect, .request = {.isGuess = isGuess}};
  std::iota(plan.order.begin(), plan.order.end(), 0);
  plan.backoff = [&settings = plan_->plane.host.settings](uint32_t failures) {
    const Duration sleep =
        settings.retrySleepMs ? std::chrono::milliseconds(*settings.retrySleepMs) : timing::kStockRetrySleep;
    return sleep * (settings.connectRetries ? failures : std::min(failures, kMaxBackoffGrowth));
  };
  search_ = std::make_unique<PathSearch>(candidates_, std::move(plan));
}

Result<std::shared_ptr<SendConnection>> ConnectAttempt::poll() {
  const std::lock_guard lock(mutex_);
  auto ready = advance(timing::now());
  if (!ready.ok()) end(ready.status());
  BRAID_TRY(failure_);
  return *ready ? conclude() : nullptr;
}

void ConnectAttempt::onTick() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return;
  if (const auto ready = advance(timing::now()); !ready.ok()) end(ready.status());  // poll() will report it
}

void ConnectAttempt::cancel() {
  const std::lock_guard lock(mutex_);
  end({Blame::kUsage, "the connect is over"});
}

void ConnectAttempt::end(const Status& cause) {
  failure_ = cause;
  found_ = {};
  search_.reset();
  candidates_ = {};
  plan_.reset();
}

Result<bool> ConnectAttempt::advance(Time now) {
  using Kind = PathSearch::Outcome::Kind;
  BRAID_TRY(failure_);
  // The background thread may have found it long ago.
  if (found_.dial && found_.dial->advance() == Dial::Stage::kReady) return true;
  found_ = {};
  PathSearch::Outcome outcome = search_->poll(now);
  if (outcome.kind == Kind::kFound) {
    found_ = std::move(outcome);
    return true;
  }
  if (outcome.kind == Kind::kPeerEnded)
    return errors::cannotConnect(peerName(outcome) + " (" + outcome.cause.message() + ")", Code::kOther);
  if (outcome.kind == Kind::kFailed) BRAID_TRY(noteFailure(outcome, now));
  if (outcome.kind == Kind::kFailed || now - judgedAt_ >= timing::kTick) BRAID_TRY(judge(now));
  return false;
}

Status ConnectAttempt::noteFailure(const PathSearch::Outcome& outcome, Time now) {
  using Stage = Dial::Stage;
  // Bulk lanes are being given back.
  if (outcome.cause.code() == Code::kShortage && now - started_ < timing::kToleratedShortage) return {};
  if (outcome.stage == Stage::kDeclined || outcome.stage == Stage::kNoLane) return tryOtherRails(outcome);
  const Code code = outcome.cause.code();
  if (outcome.dial && outcome.stage != Stage::kHungUp) ++errors_[outcome.path];
  // A bound port also refuses what arrives through another NIC, so its refusal proves nothing.
  const Route& route = candidates_.paths[outcome.path].route;
  if (route.bound()) return {};
  if (code == Code::kRefused || outcome.stage == Stage::kHungUp) {
    refusedSince_ = refusedSince_.value_or(now);
  } else if (route.destination.address == candidates_.paths[0].route.destination.address) {
    refusedSince_.reset();
  }
  return {};
}

// Each gets one try. A setting that is wrong would be wrong on all.
Status ConnectAttempt::tryOtherRails(const PathSearch::Outcome& outcome) {
  Peer& peer = *plan_->peer;
  if (!railFailure_.ok()) {
    peer.noteLaneFailure(candidates_.paths[outcome.path].pair(), outcome.cause);
    return {};
  }
  const Hello* answer = outcome.dial->answer();
  if (answer == nullptr) return outcome.cause;
  Status cause = outcome.cause.within("connecting to " + peerName(outcome));
  if (cause.blame() == Blame::kUsage || !answer->railList.isSound() || plan_->device.can().ridesHandshake)
    return cause;
  const Path failed = candidates_.paths[outcome.path];
  const uint32_t guessed = Path::pairOf(plan_->device.rails[0]->id(), answer->railList.rails[0].id);
  // Rails that failed earlier were not really tried just now, so they stay as a last resort.
  const bool wasTried = peer.laneFailure(guessed).ok();
  if (wasTried) peer.noteLaneFailure(guessed, outcome.cause);
  std::vector<Path> others;
  for (Path other : planPaths(plan_->plane.host, plan_->device, answer->railList, failed)) {
    if ((other.pair() == guessed && wasTried) || std::ranges::count(others, other.pair(), &Path::pair) != 0)
      continue;
    if (!plan_->device.can(other.ownRail).ridesHandshake) other.route = failed.route;
    others.push_back(std::move(other));
  }
  if (others.empty()) return cause;
  std::ranges::stable_sort(others, {}, [&](const Path& path) {
    return std::pair(!peer.laneFailure(path.pair()).ok(), path.rank);
  });
  railFailure_ = cause;
  search(std::move(others), false);
  return {};
}

Status ConnectAttempt::judge(Time now) {
  judgedAt_ = now;
  const ConnectRecord record{.elapsed = now - started_,
                             .refusedFor = now - refusedSince_.value_or(now),
                             .errors = *std::ranges::max_element(errors_),
                             .triedAll = search_->failures().size() == errors_.size(),
                             .peer = plan_->peer->evidence(now)};
  if (record.triedAll && !railFailure_.ok()) return railFailure_;
  const auto cause = [&] {
    return errors::cannotConnect(failuresText(), refusedSince_ ? Code::kRefused : Code::kSilent);
  };
  if (isHopeless(record, plan_->plane.host.settings)) return cause();
  const Endpoint& peer = candidates_.paths[0].route.destination;
  if (record.peer.isSlow) {
    if (record.elapsed > timing::kNoAnswerWorthAWarning && !std::exchange(warnedOfSilence_, true))
      plan_->peer->tell({Event::Kind::kNoAnswer, peer.text()});
  } else if (record.triedAll && record.elapsed > timing::kOutageWorthAWarning &&
             !std::exchange(warnedOfFailures_, true)) {
    plan_->peer->tell({.kind = Event::Kind::kStillConnecting, .peer = peer.text(), .cause = cause()});
  }
  return {};
}

std::string ConnectAttempt::peerName(const PathSearch::Outcome& outcome) const {
  const Route& route = candidates_.paths[outcome.path].route;
  const Hello* answer = outcome.dial->answer();
  return answer == nullptr || answer->name.empty() ? route.destination.text()
                                                   : answer->name + " at " + route.text();
}

std::string ConnectAttempt::failuresText() const {
  std::vector<std::string> texts;
  for (const auto& [path, cause] : search_->failures(found_.dial ? std::optional(found_.path) : std::nullopt))
    texts.push_back(candidates_.paths[path].route.text() + " (" + cause.message() + ")");
  return join(texts, ", nor to ");
}

void ConnectAttempt::tellOfDetours() const {
  const Path& path = candidates_.paths[found_.path];
  if (!railFailure_.ok()) {
    plan_->peer->noteInUse(path.pair());
    if (path.ownRail == 0 && path.peerRail == 0) return;
    plan_->peer->tell({.kind = Event::Kind::kOtherRail,
                       .path = plan_->device.rail().info().name,
                       .other = path.text(plan_->device),
                       .cause = railFailure_},
                      path.pair());
  } else if (found_.path > 0) {
    plan_->peer->tell({.kind = Event::Kind::kOtherRoute, .path = failuresText(), .other = path.route.text()});
  }
}

std::shared_ptr<SendConnection> ConnectAttempt::conclude() {
  const DialPlan& plan = *plan_;
  const Path& first = candidates_.paths[found_.path];
  route_ = first.route;
  auto sender = std::make_shared<SendConnection>(
      PeerPaths{plan.peer, peerName(found_), plan.device,
                planPaths(plan.plane.host, plan.device, found_.dial->answer()->railList, first),
                dialFactoryFor(plan), plan.plane.host.settings.peerTimeout, found_.dial->answer()->rank},
      std::ranges::min(maxEagerLimits, wire::eagerLimitsFor(found_.dial->roundTrip()), {},
                       &wire::EagerLimits::creditBytes),
      bulkLanes_);
  // Once it has the commit, the receiver may call.
  plan.plane.directory.addSender({plan.caller, plan.token}, sender);
  sender->start(found_.dial->commit());
  tellOfDetours();
  end({Blame::kUsage, "the connect is over"});
  return sender;
}

}  // namespace braid
