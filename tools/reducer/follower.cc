#include "tools/reducer/follower.h"

#include <thread>

#include "plugin/collnet/bootstrap/bootstrap_tree.h"

namespace braid::tools::reducer {
namespace {

using namespace std::chrono_literals;
using collnet::Collective;

constexpr Duration kMemberCheckInterval = 20ms;

// Connections can only be polled. Napping for a sixteenth of the wait so far adds little to it.
void rest(Duration waited) {
  if (waited < 200us) return std::this_thread::yield();
  std::this_thread::sleep_for(std::min<Duration>(waited / 16, 1ms));
}

}  // namespace

Follower::Follower(const collnet::Schedule& schedule, collnet::Channels channels)
    : schedule_(schedule), workers_(channels.size()), engine_(schedule, std::move(channels)) {}

Status Follower::run(const std::atomic<bool>& stopping) {
  Status outcome = follow(stopping);
  if (!outcome.ok()) engine_.abandon(outcome);
  return outcome;
}

Status Follower::follow(const std::atomic<bool>& stopping) {
  BRAID_TRY(engine_.prepare());
  Time lastStep = Clock::now();
  for (Time nextMemberCheck = lastStep; !stopping;) {
    const uint64_t steps = engine_.steps();
    BRAID_TRY(startAnnounced());
    BRAID_TRY(engine_.advance());
    const Time now = Clock::now();
    // While only results remain, a worker that has its own may go as it likes.
    if (now >= nextMemberCheck && (engine_.idle() || engine_.collecting())) {
      auto allLeft = checkMembers();
      if (!allLeft.ok() || *allLeft) return allLeft.status();
      nextMemberCheck = now + kMemberCheckInterval;
    }
    if (engine_.steps() != steps) lastStep = now;
    rest(now - lastStep);
  }
  return {Blame::kPeer, "the reducer was stopped"};
}

Status Follower::startAnnounced() {
  for (;;) {
    auto announced = engine_.peek(0);
    if (!announced.ok()) return {};  // for the roll call to judge
    const std::optional<collnet::Slice> slice = *announced;
    if (!slice || slice->operation.collective == Collective::kLeave) return {};
    BRAID_TRY(slice->operation.check(static_cast<int>(workers_)));
    if (slice->begin % schedule_.sliceBytes() != 0 || slice->begin > slice->operation.bytes)
      return {Blame::kPeer, "node 0 announced a slice outside " + slice->operation.text()};
    if (!engine_.start(*slice, {}, nullptr)) return {};
  }
}

// Finds the workers that have gone, and any that goes on after another has left.
Result<bool> Follower::checkMembers() {
  size_t left = 0;
  size_t leaver = 0;
  std::optional<collnet::Operation> goingOn;
  for (size_t rank = 0; rank < workers_; ++rank) {
    auto announced = engine_.peek(rank);
    BRAID_TRY(announced.status());
    const std::optional<collnet::Slice> slice = *announced;
    if (slice && slice->operation.collective == Collective::kLeave) {
      ++left;
      leaver = rank;
    } else if (slice) {
      goingOn = slice->operation;
    }
  }
  if (left == 0 || !goingOn) return left == workers_;
  return disagreement(collnet::nameOfNode(static_cast<int>(leaver)), {Collective::kLeave}, *goingOn);
}

}  // namespace braid::tools::reducer
