#include "plugin/core/path/path_search.h"

#include <algorithm>

#include "plugin/base/util/text.h"

namespace braid {
namespace {

using namespace std::chrono_literals;
using Stage = Call::Stage;

// How long a better path has the race to itself.
constexpr Duration kLeadWhileRinging = 150ms;
constexpr Duration kLeadOnceTaken = 1s;
// One path may be losing the answer. With two it is the process that gives none, and more calls would only
// fill its backlog.
constexpr int kMostWaiting = 2;
constexpr Duration kSlowAnswer = 1s;
constexpr Duration kGapOfAStop = 1s;
constexpr uint32_t kQuickRetries = 30;

}  // namespace

Status checkPatience(Stage stage, Duration waited, uint32_t failures) {
  const bool ringing = stage == Stage::kRinging;
  const Duration patience =
      (ringing ? 1200ms : 3000ms) * (failures % (kPatientTry + 1) == kPatientTry ? 3 : 1);
  if (stage == Stage::kWaiting || waited <= patience) return {};
  return {Blame::kPeer, ringing ? "no answer" : "a test message got no answer"};
}

Duration probePause(uint32_t failures) {
  return std::min<Duration>(250ms * (1 << std::min(failures, 4U)), 3s);
}

PathSearch::PathSearch(std::span<const Path> paths, std::span<const size_t> order, Pace pace, Dial dial,
                       Time start)
    : paths_(paths), pace_(pace), dial_(std::move(dial)) {
  for (const size_t path : order) tries_.push_back({path, start});
}

PathSearch::Outcome PathSearch::poll(Time now) {
  // Refusals on both sides of a stop of this process are not refusals on end.
  if (now - std::exchange(lastPoll_, now) > kGapOfAStop) forgetRefusals();
  startNext(now);
  for (Try& one : tries_) {
    if (const Outcome outcome = one.call ? advance(one, now) : Outcome::kNothingYet;
        outcome != Outcome::kNothingYet) {
      found_ = &one - tries_.data();
      return outcome;
    }
  }
  return Outcome::kNothingYet;
}

bool PathSearch::peerIsSlow(Time now) const {
  return std::ranges::any_of(tries_, [&](const Try& one) {
    return one.call && one.stage == Stage::kWaiting && now - one.due >= kSlowAnswer;
  });
}

bool PathSearch::isBusy(Time now) const {
  return std::ranges::any_of(tries_,
                             [&](const Try& one) { return one.call && now - one.due < kTimeWorthHurrying; });
}

std::string PathSearch::failures(const Device& device) const {
  constexpr size_t kMostNamed = 4;
  std::vector<std::string> texts;
  for (const Try& one : tries_) {
    if (!one.cause.ok() && texts.size() < kMostNamed)
      texts.push_back(paths_[one.path].text(device) + " (" + one.cause.message() + ")");
  }
  return join(texts, ", ");
}

void PathSearch::startNext(Time now) {
  const auto waits = [](const Try& one) { return one.call && one.stage == Stage::kWaiting; };
  const auto leads = [&](const Try& one) {
    return one.call && now - one.due < (one.stage == Stage::kRinging ? kLeadWhileRinging : kLeadOnceTaken);
  };
  const bool held =
      std::ranges::count_if(tries_, waits) >= kMostWaiting || std::ranges::any_of(tries_, leads);
  while (!held) {
    Try* next = nullptr;
    for (Try& one : tries_) {
      if (!one.call && one.due <= now && (next == nullptr || one.due < next->due)) next = &one;
    }
    if (next == nullptr) return;
    auto call = dial_(next->path);
    if (!call.ok()) {
      next->refusedSince.reset();
      fail(*next, call.status(), now);
      continue;
    }
    next->call = std::move(*call);
    next->stage = Stage::kRinging;
    next->due = now;
    return;
  }
}

PathSearch::Outcome PathSearch::advance(Try& one, Time now) {
  const Stage stage = one.call->advance();
  if (stage == Stage::kReady) return Outcome::kFound;
  if (stage == Stage::kPreparing || stage == Stage::kNoLane) forgetRefusals();
  if (!Call::isFailure(stage)) {
    if (std::exchange(one.stage, stage) != stage) one.due = now;
    if (Status late = checkPatience(stage, now - one.due, one.failures); !late.ok()) {
      one.refusedSince.reset();
      fail(one, std::move(late), now);
    }
    return Outcome::kNothingYet;
  }

  farewell_ = one.call->failure();
  if (stage == Stage::kEnded) return Outcome::kPeerEnded;
  fail(one, farewell_.cause, now);
  if (stage != Stage::kRefused || !paths_[one.path].proven) {
    one.refusedSince.reset();
    return Outcome::kNothingYet;
  }
  one.refusedSince = one.refusedSince.value_or(now);
  const bool taken =
      std::ranges::any_of(tries_, [](const Try& any) { return any.call && any.stage != Stage::kRinging; });
  if (taken || now - *one.refusedSince < kRefusalsThatMeanDeath) return Outcome::kNothingYet;
  farewell_ = {{Blame::kPeer, "the peer's process has ended: " + paths_[one.path].route.destination.text() +
                                  " has refused connections for 2 s"}};
  return Outcome::kPeerDead;
}

void PathSearch::forgetRefusals() {
  for (Try& one : tries_) one.refusedSince.reset();
}

void PathSearch::fail(Try& one, Status cause, Time now) const {
  one.call.reset();
  one.cause = std::move(cause);
  const Duration urgentPause = one.failures < kQuickRetries ? 100ms : 400ms;
  one.due = now + (pace_ == Pace::kUrgent ? urgentPause : probePause(one.failures));
  ++one.failures;
}

}  // namespace braid
