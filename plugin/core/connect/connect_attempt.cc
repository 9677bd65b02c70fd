#include "plugin/core/connect/connect_attempt.h"

#include <map>

#include "plugin/base/util/log.h"
#include "plugin/base/util/text.h"
#include "plugin/core/path/path_log.h"

namespace braid {
namespace {

using namespace std::chrono_literals;
using Stage = Dial::Stage;

constexpr int kStockRetrySleepMs = 100;
constexpr int kMaxGrowth = 10;              // of pauses and timeouts, unless the user counts the retries
constexpr Duration kRouteTimeout = 3500ms;  // outlasts two lost SYNs; each round adds as much again
constexpr Duration kRouteMemory = 60s;
constexpr int kMaxHangUps = 8;
constexpr Duration kFailingWorthAWarning = 3s;
constexpr Duration kSilenceWorthAWarning = 30s;

// Which route lately led to each peer address, so that only one connection waits for those that do not.
struct RouteMemory {
  using Key = std::pair<std::string, std::string>;
  static Key keyOf(const Route& best) { return {best.source.device, best.destination.address.text()}; }

  std::mutex mutex;
  struct Entry {
    size_t index = 0;
    Time until;
  };
  std::map<Key, Entry> working;
};

}  // namespace

ConnectAttempt::ConnectAttempt(const Host& host, DialPlan plan, std::vector<Route> routes, uint32_t bulkLanes)
    : host_(host), plan_(std::move(plan)), routes_(std::move(routes)), bulkLanes_(bulkLanes) {
  auto& memory = perProcess<RouteMemory>();
  const std::lock_guard lock(memory.mutex);
  if (const auto known = memory.working.find(RouteMemory::keyOf(routes_[0])); known != memory.working.end()) {
    if (started_ < known->second.until) firstRoute_ = known->second.index;
  }
}

Result<std::shared_ptr<SendConnection>> ConnectAttempt::poll() {
  const std::lock_guard lock(mutex_);
  auto ready = advance();
  BRAID_TRY(ready.status());
  return *ready ? conclude() : std::shared_ptr<SendConnection>();
}

void ConnectAttempt::onTick() {
  if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) (void)advance();  // poll() will report it
}

void ConnectAttempt::cancel() {
  const std::lock_guard lock(mutex_);
  dial_.reset();
  failure_ = {Blame::kUsage, "the connect is over"};
}

Path ConnectAttempt::path() const {
  Path path = otherRails_.empty() ? Path() : otherRails_.back();
  if (!plan_.device.can(path.ownRail).ridesHandshake || otherRails_.empty())
    path.route = routes_[(firstRoute_ + failures_.size()) % routes_.size()];
  return path;
}

std::string ConnectAttempt::peer() const {
  const Hello* answer = dial_->speaker().answer();
  if (answer == nullptr || answer->verdict != Hello::Verdict::kAccepted)
    return path().route.destination.text();
  return printable(answer->text) + " at " + path().route.text();
}

Result<bool> ConnectAttempt::advance() {
  BRAID_TRY(failure_);
  const Time now = Clock::now();
  if (!dial_) {
    if (now < dialStart_) return false;
    dial_.emplace(plan_, path(), DialRequest());
    dialStart_ = now;
  }
  const Stage stage = dial_->advance();
  if (stage == Stage::kReady) return true;
  if (stage == Stage::kWaiting && now - dialStart_ > kSilenceWorthAWarning &&
      !std::exchange(warnedOfSilence_, true))
    log::alert(peer() + " took the connection but does not answer; is the peer stopped?");
  const bool timedOut =
      stage == Stage::kConnecting && now - dialStart_ > kRouteTimeout * std::min(rounds_ + 1, kMaxGrowth);
  if (!timedOut && !Dial::isFailure(stage)) return false;

  const Status cause = timedOut ? Status::fromErrno("TCP", ETIMEDOUT, Blame::kPeer) : dial_->failure().cause;
  if (stage == Stage::kNoLane) {
    failure_ = tryNextRail(cause.within("connecting to " + peer()));
  } else if (cause.blame() != Blame::kPeer) {
    failure_ = cause;
  } else if (!dial_->speaker().wasHungUpOn() || ++hangUps_ > kMaxHangUps) {
    failure_ = tryNextRoute(cause, stage == Stage::kRefused || stage == Stage::kEnded, now);
  }
  dial_.reset();
  BRAID_TRY(failure_);
  return false;
}

// Each gets one try. A setting that is wrong would be wrong on all.
Status ConnectAttempt::tryNextRail(const Status& cause) {
  if (!railFailure_.ok()) {
    otherRails_.pop_back();
    return otherRails_.empty() ? railFailure_ : Status();
  }
  railFailure_ = cause;
  const RailList& railList = dial_->speaker().answer()->railList;
  if (cause.blame() == Blame::kUsage || !railList.isSound() || plan_.device.can().ridesHandshake)
    return cause;
  std::vector<std::pair<uint8_t, uint8_t>> pairs{{0, 0}};
  for (const Path& other : planPaths(host_, plan_.device, railList, path())) {
    if (std::ranges::count(pairs, std::pair(other.ownRail, other.peerRail)) != 0) continue;
    pairs.emplace_back(other.ownRail, other.peerRail);
    otherRails_.insert(otherRails_.begin(), other);
  }
  return otherRails_.empty() ? cause : Status();
}

Status ConnectAttempt::tryNextRoute(const Status& cause, bool refused, Time now) {
  const Path failed = path();
  if (!otherRails_.empty() && plan_.device.can(failed.ownRail).ridesHandshake) return tryNextRail(cause);
  // A bound port also refuses what arrives through another NIC, so its refusal proves nothing.
  refusedThisRound_ |= refused && !failed.route.bound();
  failures_.push_back(failed.route.text() + " (" + cause.message() + ")");
  return failures_.size() < routes_.size() ? Status() : endRound(now);
}

Status ConnectAttempt::endRound(Time now) {
  const Settings& settings = plan_.settings;
  refusedSince_ =
      std::exchange(refusedThisRound_, false) ? refusedSince_.value_or(now) : std::optional<Time>();
  const bool dead = refusedSince_ && now - *refusedSince_ >= kRefusalsThatMeanDeath;
  const bool late = settings.peerTimeout > 0s && now - started_ > settings.peerTimeout;
  const std::string tried = join(std::exchange(failures_, {}), ", nor to ");
  ++rounds_;
  if (settings.connectRetries ? rounds_ > *settings.connectRetries : dead || late) {
    return {Blame::kPeer,
            "cannot connect to " + tried +
                (refusedSince_ ? ". The peer's process has ended, or a firewall rejects the port"
                               : ". Check NCCL_SOCKET_IFNAME, the routes and the security group")};
  }
  if (now - started_ > kFailingWorthAWarning && !refusedSince_ && !std::exchange(warnedOfFailures_, true))
    warnOfChange(routes_[0].destination.text() + " is unreachable; still trying",
                 "cannot connect to " + tried);
  const int growth = settings.connectRetries ? rounds_ : std::min(rounds_, kMaxGrowth);
  dialStart_ = now + std::chrono::milliseconds(settings.retrySleepMs.value_or(kStockRetrySleepMs)) * growth;
  return {};
}

void ConnectAttempt::tellOfDetours() const {
  if (!railFailure_.ok()) {
    warnOfChange(
        "going on without " + plan_.device.rail().info().name + ", over " + path().text(plan_.device),
        railFailure_.message());
  }
  if (failures_.empty()) return;
  const size_t index = (firstRoute_ + failures_.size()) % routes_.size();
  auto& memory = perProcess<RouteMemory>();
  const std::lock_guard lock(memory.mutex);
  RouteMemory::Entry& known = memory.working[RouteMemory::keyOf(routes_[0])];
  if (std::exchange(known, {index, Clock::now() + kRouteMemory}).index != index)
    log::alert("cannot reach " + join(failures_, ", nor ") + "; using " + routes_[index].text());
}

Result<std::shared_ptr<SendConnection>> ConnectAttempt::conclude() {
  const RailList& railList = dial_->speaker().answer()->railList;
  if (!railList.isSound()) return malformed("a hello with a damaged list of rails");
  PeerPaths peerPaths{plan_.device, peer(), planPaths(host_, plan_.device, railList, path()), nullptr,
                      plan_.settings.peerTimeout};
  peerPaths.caller = dialFactoryFor(plan_);
  const wire::EagerLimits limits = wire::eagerLimitsFor(dial_->speaker().roundTrip());
  auto lanes = dial_->commit();
  if (lanes.ok()) tellOfDetours();
  dial_.reset();
  failure_ = {Blame::kUsage, "the connect is over"};
  // The commit may have arrived all the same. Recovery knows what to do either way.
  return std::make_shared<SendConnection>(std::move(peerPaths), std::move(lanes), limits, bulkLanes_);
}

}  // namespace braid
