#include "plugin/core/peer/path_search.h"

#include "plugin/base/util/text.h"
#include "plugin/core/peer/liveness_detector.h"

namespace braid {
namespace {

// One path may be losing the answer. With two it is the process that gives none, and more dials would only
// fill its backlog.
constexpr int kMaxWaiting = 2;

}  // namespace

PathSearch::PathSearch(const PeerPaths& peerPaths, Plan plan)
    : peerPaths_(peerPaths), plan_(std::move(plan)) {
  for (const size_t path : plan_.order) candidates_.push_back({path, plan_.start});
}

PathSearch::Outcome PathSearch::poll(Time now) {
  if (Outcome outcome = startNext(now); outcome.kind != Outcome::Kind::kNothingYet) return outcome;
  for (Candidate& candidate : candidates_) {
    for (Attempt* attempt : {&candidate.slow, &candidate.fresh}) {
      Outcome outcome = attempt->dial ? advance(candidate, *attempt, now) : Outcome();
      if (outcome.kind != Outcome::Kind::kNothingYet) return outcome;
    }
  }
  return {};
}

bool PathSearch::isBusy(Time now) const {
  const auto hasJustMoved = [&](const Attempt& attempt) {
    return attempt.dial && now - attempt.since < timing::kFastPollFor;
  };
  return std::ranges::any_of(candidates_, [&](const Candidate& candidate) {
    return hasJustMoved(candidate.fresh) || hasJustMoved(candidate.slow) ||
           (now == failedAt_ && !candidate.fresh.dial && candidate.due <= now);
  });
}

std::vector<std::pair<size_t, Status>> PathSearch::failures(std::optional<size_t> end) const {
  std::vector<std::pair<size_t, Status>> found;
  for (const Candidate& candidate : candidates_) {
    if (candidate.path == end) break;
    if (!candidate.cause.ok()) found.emplace_back(candidate.path, candidate.cause);
  }
  return found;
}

std::string PathSearch::failuresText() const {
  constexpr size_t kMaxNamed = 4;
  std::vector<std::string> texts;
  for (const auto& [path, cause] : failures()) {
    if (texts.size() < kMaxNamed) texts.push_back(peerPaths_.textOf(path) + " (" + cause.message() + ")");
  }
  return join(texts, ", ");
}

// A first connect settles the connection's home, so there a better route keeps its lead until it fails.
bool PathSearch::isHeldBack(Time now) const {
  int waiting = 0;
  for (const Candidate& candidate : candidates_) {
    const Attempt& attempt = candidate.fresh;
    if (!attempt.dial) continue;
    const bool connecting = attempt.stage == Dial::Stage::kConnecting;
    const Duration lead = connecting && attempt.pathWasFailing ? timing::kLeadOfAFailingPath
                          : plan_.pace == Pace::kConnect       ? Duration::max()
                          : connecting                         ? timing::kLeadWhileConnecting
                                                               : timing::kLeadOnceTaken;
    if (now - attempt.since < lead) return true;
    waiting += attempt.stage == Dial::Stage::kWaiting ? 1 : 0;
  }
  return waiting >= kMaxWaiting;
}

PathSearch::Outcome PathSearch::startNext(Time now) {
  while (!isHeldBack(now)) {
    Candidate* next = nullptr;
    bool first = true;
    for (Candidate& candidate : candidates_) {
      first &= !candidate.fresh.dial;
      if (!candidate.fresh.dial && candidate.due <= now && (next == nullptr || candidate.due < next->due))
        next = &candidate;
    }
    if (next == nullptr) break;
    const Path& path = peerPaths_.paths[next->path];
    if (const Status unusable = plan_.prepare ? plan_.prepare(next->path) : Status(); !unusable.ok()) {
      backOff(*next, unusable, failedAt_ = now);
      return {Outcome::Kind::kFailed, next->path, Dial::Stage::kDeclined, unusable};
    }
    auto admission =
        peerPaths_.peer->dials().admit(path, plan_.request.purpose, plan_.pace, first, plan_.task, now);
    if (admission.waits) break;
    if (!admission.failure.ok()) next->cause = admission.failure;
    if (!admission.permit) {
      next->due = now + timing::kFastPoll;
      continue;
    }
    next->fresh = {std::move(admission.permit), peerPaths_.dialFactory->dial(path, plan_.request),
                   Dial::Stage::kConnecting, now, !admission.failure.ok()};
  }
  return {};
}

PathSearch::Outcome PathSearch::advance(Candidate& candidate, Attempt& attempt, Time now) {
  using Stage = Dial::Stage;
  const Stage stage = attempt.dial->advance();
  if (std::exchange(attempt.stage, stage) != stage) attempt.since = now;
  const bool isSlow = &attempt == &candidate.slow;
  if (stage < Stage::kReady) {
    if (stage == Stage::kWaiting && now - attempt.since >= timing::kSlowAnswer)
      attempt.permit->waitsForProcess(now);
    const Status late = checkDial(stage, plan_.pace, now - attempt.since, attempt.permit->roundTrip());
    if (late.ok() || (isSlow && now - attempt.since < timing::kSlowDialLifetime)) return {};
    Attempt overdue = std::exchange(attempt, {});
    if (isSlow) return {};
    overdue.permit->failed(late, false, now);
    if (!candidate.slow.dial && overdue.permit->keepAsSlow()) candidate.slow = std::move(overdue);
    backOff(candidate, late, failedAt_ = now);
    return {Outcome::Kind::kFailed, candidate.path, stage, late};
  }

  Attempt over = std::exchange(attempt, {});
  if (stage == Stage::kReady) {
    over.permit->succeeded(over.dial->roundTrip());
    return {Outcome::Kind::kFound, candidate.path, stage, {}, std::move(over.dial)};
  }
  const Status cause = over.dial->failure().cause;
  // A first connect's paths are routes, and the route of a lane that does not work is fine.
  const bool pathFailed =
      stage < Stage::kDeclined || (stage == Stage::kNoLane && plan_.pace != Pace::kConnect);
  if (pathFailed) over.permit->failed(cause, stage == Stage::kRefused || stage == Stage::kHungUp, now);
  backOff(candidate, cause, failedAt_ = now);
  return {stage == Stage::kEnded ? Outcome::Kind::kPeerEnded : Outcome::Kind::kFailed, candidate.path, stage,
          cause, std::move(over.dial)};
}

void PathSearch::backOff(Candidate& candidate, Status cause, Time now) const {
  ++candidate.failures;
  candidate.due =
      now + (cause.code() == Code::kShortage && plan_.request.purpose == DialRequest::Purpose::kBulkLane
                 ? timing::kShortageLifetime
             : plan_.backoff ? plan_.backoff(candidate.failures)
                             : backoffFor(plan_.pace, candidate.failures));
  candidate.cause = std::move(cause);
}

}  // namespace braid
