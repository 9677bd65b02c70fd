// The ranks' agreement on the first call that they steer, under any order of calls and messages.
#include "plugin/quorum/ballot.h"

#include <random>

#include "tests/fixtures/support/catch.h"

namespace braid::quorum {
namespace {

enum class Oddity : uint8_t { kNone, kAbsentRank, kOtherFirstCall, kCutOff };

struct SimulatedRank {
  Ballot ballot;
  uint64_t calls = 0;
  uint64_t firstSteered = kNever;
  std::array<size_t, 2> told{};  // of its facts, to each neighbour in the ring
};

// Gives each rank's first steered call. `messageShare` is how often a step is a message and not a call.
std::vector<uint64_t> simulate(size_t count, Oddity oddity, double messageShare, std::mt19937& random) {
  constexpr uint64_t kCalls = 300;
  std::vector<SimulatedRank> ranks(count);
  const auto tell = [&](size_t from, size_t side) {
    const size_t to = (from + (side == 0 ? 1 : count - 1)) % count;
    size_t& told = ranks[from].told[side];
    if (oddity == Oddity::kCutOff && (from == 0 || to == 0)) return;
    if (told < ranks[from].ballot.facts().size()) ranks[to].ballot.learn(ranks[from].ballot.facts()[told++]);
  };
  const auto call = [&](size_t index) {
    SimulatedRank& rank = ranks[index];
    if (rank.calls == kCalls) return;
    if (oddity != Oddity::kAbsentRank || index != 0) {
      if (rank.calls == 0)
        rank.ballot.enter(index, oddity == Oddity::kOtherFirstCall && index == 0 ? 1 : 0, count);
      if (rank.ballot.isBound(index)) return;
      if (!rank.ballot.outcome()) rank.ballot.pass(index);
      if (rank.calls >= rank.ballot.outcome().value_or(kNever))
        rank.firstSteered = std::min(rank.firstSteered, rank.calls);
    }
    ++rank.calls;
  };
  const auto isDone = [](const SimulatedRank& rank) { return rank.calls == kCalls; };
  for (size_t step = 0; !std::ranges::all_of(ranks, isDone); ++step) {
    if (step == 10'000'000) FAIL("a rank waits for ever");
    std::bernoulli_distribution{messageShare}(random) ? tell(random() % count, random() % 2)
                                                      : call(random() % count);
  }
  std::vector<uint64_t> firstSteered;
  std::ranges::transform(ranks, std::back_inserter(firstSteered), &SimulatedRank::firstSteered);
  return firstSteered;
}

TEST_CASE("ranks that are alike all begin to steer at the same call, however late they hear of each other") {
  std::mt19937 random(1);
  std::set<uint64_t> seen;
  for (int round = 0; round < 300; ++round) {
    const size_t count = 2 + round % 7;
    const double messageShare = std::array{0.02, 0.3, 0.8, 0.99}[round % 4];
    const std::vector<uint64_t> firstSteered = simulate(count, Oddity::kNone, messageShare, random);
    REQUIRE(firstSteered == std::vector(count, firstSteered[0]));
    seen.insert(firstSteered[0]);
  }
  CHECK(seen.contains(16));
  CHECK(seen.contains(256));
  CHECK(seen.contains(kNever));
}

TEST_CASE("one rank that is absent, differs or is cut off keeps all from steering, and none waits for it") {
  const Oddity oddity = GENERATE(Oddity::kAbsentRank, Oddity::kOtherFirstCall, Oddity::kCutOff);
  std::mt19937 random(2);
  for (size_t count = 2; count < 9; ++count)
    CHECK(simulate(count, oddity, 0.8, random) == std::vector(count, kNever));
}

TEST_CASE("a rank that leaves or passes the last checkpoint without a vote frees those that have voted") {
  Ballot early;
  Ballot late;
  early.enter(1, 0, 2);
  late.enter(2, 0, 2);
  early.pass(1);
  early.learn(late.facts()[0]);
  REQUIRE(early.isBound(1));
  if (GENERATE(false, true)) {
    late.leave(2);
  } else {
    for (uint64_t call = 0; call <= kCheckpoints.back(); ++call) late.pass(2);
  }
  early.learn(late.facts().back());
  CHECK(early.outcome() == kNever);
}

TEST_CASE("an outcome that a rank has not voted for is not followed") {
  Ballot ballot;
  ballot.enter(1, 0, 2);
  ballot.learn({.kind = Fact::Kind::kOutcome, .value = 1});
  CHECK(ballot.outcome() == kNever);
}

}  // namespace
}  // namespace braid::quorum
