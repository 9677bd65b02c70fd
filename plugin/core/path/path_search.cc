#include "plugin/core/path/path_search.h"

#include <algorithm>

#include "plugin/base/util/text.h"

namespace braid {
namespace {

using namespace std::chrono_literals;
using Stage = Dial::Stage;

// How long a better path has the race to itself.
constexpr Duration kLeadWhileConnecting = 150ms;
constexpr Duration kLeadOnceTaken = 1s;
// One path may be losing the answer. With two it is the process that gives none, and more calls would only
// fill its backlog.
constexpr int kMaxWaiting = 2;
constexpr Duration kSlowAnswer = 1s;
constexpr Duration kGapOfAStop = 1s;
constexpr uint32_t kQuickRetries = 30;

}  // namespace

Status checkTimeout(Stage stage, Duration waited, uint32_t failures) {
  const bool connecting = stage == Stage::kConnecting;
  const Duration maxWait = (connecting ? 1200ms : 3000ms) * (failures % (kLongTry + 1) == kLongTry ? 3 : 1);
  if (stage == Stage::kWaiting || waited <= maxWait) return {};
  return {Blame::kPeer, connecting ? "no answer" : "a test message got no answer"};
}

Duration probePause(uint32_t failures) {
  return std::min<Duration>(250ms * (1 << std::min(failures, 4U)), 3s);
}

PathSearch::PathSearch(std::span<const Path> paths, std::span<const size_t> order, Pace pace,
                       StartDial startDial, Time start)
    : paths_(paths), pace_(pace), startDial_(std::move(startDial)) {
  for (const size_t path : order) tries_.push_back({path, start});
}

PathSearch::Outcome PathSearch::poll(Time now) {
  // Refusals on both sides of a stop of this process are not refusals on end.
  if (now - std::exchange(lastPoll_, now) > kGapOfAStop) forgetRefusals();
  startNext(now);
  for (Try& one : tries_) {
    if (const Outcome outcome = one.dial ? advance(one, now) : Outcome::kNothingYet;
        outcome != Outcome::kNothingYet) {
      found_ = &one - tries_.data();
      return outcome;
    }
  }
  return Outcome::kNothingYet;
}

bool PathSearch::peerIsSlow(Time now) const {
  return std::ranges::any_of(tries_, [&](const Try& one) {
    return one.dial && one.stage == Stage::kWaiting && now - one.due >= kSlowAnswer;
  });
}

bool PathSearch::isBusy(Time now) const {
  return std::ranges::any_of(tries_,
                             [&](const Try& one) { return one.dial && now - one.due < kTimeWorthHurrying; });
}

std::string PathSearch::failures(const Device& device) const {
  constexpr size_t kMaxNamed = 4;
  std::vector<std::string> texts;
  for (const Try& one : tries_) {
    if (!one.cause.ok() && texts.size() < kMaxNamed)
      texts.push_back(paths_[one.path].text(device) + " (" + one.cause.message() + ")");
  }
  return join(texts, ", ");
}

void PathSearch::startNext(Time now) {
  const auto waits = [](const Try& one) { return one.dial && one.stage == Stage::kWaiting; };
  const auto leads = [&](const Try& one) {
    return one.dial &&
           now - one.due < (one.stage == Stage::kConnecting ? kLeadWhileConnecting : kLeadOnceTaken);
  };
  const bool held = std::ranges::count_if(tries_, waits) >= kMaxWaiting || std::ranges::any_of(tries_, leads);
  while (!held) {
    Try* next = nullptr;
    for (Try& one : tries_) {
      if (!one.dial && one.due <= now && (next == nullptr || one.due < next->due)) next = &one;
    }
    if (next == nullptr) return;
    auto dial = startDial_(next->path);
    if (!dial.ok()) {
      next->refusedSince.reset();
      fail(*next, dial.status(), now);
      continue;
    }
    next->dial = std::move(*dial);
    next->stage = Stage::kConnecting;
    next->due = now;
    return;
  }
}

PathSearch::Outcome PathSearch::advance(Try& one, Time now) {
  const Stage stage = one.dial->advance();
  if (stage == Stage::kReady) return Outcome::kFound;
  if (stage == Stage::kPreparing || stage == Stage::kNoLane) forgetRefusals();
  if (!Dial::isFailure(stage)) {
    if (std::exchange(one.stage, stage) != stage) one.due = now;
    if (Status late = checkTimeout(stage, now - one.due, one.failures); !late.ok()) {
      one.refusedSince.reset();
      fail(one, std::move(late), now);
    }
    return Outcome::kNothingYet;
  }

  closeRecord_ = one.dial->failure();
  if (stage == Stage::kEnded) return Outcome::kPeerEnded;
  fail(one, closeRecord_.cause, now);
  if (stage != Stage::kRefused || !paths_[one.path].proven) {
    one.refusedSince.reset();
    return Outcome::kNothingYet;
  }
  one.refusedSince = one.refusedSince.value_or(now);
  const bool taken =
      std::ranges::any_of(tries_, [](const Try& any) { return any.dial && any.stage != Stage::kConnecting; });
  if (taken || now - *one.refusedSince < kRefusalsThatMeanDeath) return Outcome::kNothingYet;
  closeRecord_ = {
      {Blame::kPeer, "the peer's process has ended: " + paths_[one.path].route.destination.text() +
                         " has refused connections for 2 s"}};
  return Outcome::kPeerDead;
}

void PathSearch::forgetRefusals() {
  for (Try& one : tries_) one.refusedSince.reset();
}

void PathSearch::fail(Try& one, Status cause, Time now) const {
  one.dial.reset();
  one.cause = std::move(cause);
  const Duration urgentPause = one.failures < kQuickRetries ? 100ms : 400ms;
  one.due = now + (pace_ == Pace::kUrgent ? urgentPause : probePause(one.failures));
  ++one.failures;
}

}  // namespace braid
