// The cost model and what the tuner makes of it.
#include "tuner/policy.h"

#include <cmath>
#include <random>
#include <set>

#include "tests/fixtures/support/catch.h"
#include "tuner/stock_table.h"

namespace braid::tuner {
namespace {

using enum Algorithm;
using enum Collective;
using enum Protocol;

constexpr uint64_t kKib = 1 << 10;
constexpr uint64_t kMib = 1 << 20;

Steering steeringOf(const std::string& instance) { return {.profile = *findProfile(instance)}; }
Steering vpc() { return {.profile = Profile{.nicGbps = 25, .latencyUs = 40}}; }

CostTable tableFor(const Policy& policy, const Call& call, bool ll128 = false) {
  return stockTable(*policy.cluster(), call, ll128);
}

// What runs in the end.
Choice outcome(const Policy& policy, const Call& call, const CostTable& table) {
  return policy.decide(call, table).choice.value_or(cheapestOf(table).value());
}
Choice outcome(const Policy& policy, const Call& call) {
  return outcome(policy, call, tableFor(policy, call));
}

CostTable tableOf(std::initializer_list<std::pair<Choice, float>> entries) {
  CostTable table;
  table.fill(kExcluded);
  for (const auto& [choice, us] : entries) table[entryOf(choice)] = us;
  return table;
}

CostTable withFp8Penalty(CostTable table) {
  for (const Protocol protocol : {kLl, kLl128, kSimple}) table[entryOf(kRing, protocol)] *= 1024;
  return table;
}

TEST_CASE("4 nodes of 4 V100 on a 16 Gb/s VPC take Ring from 10 MiB up") {
  const Steering steering = steeringOf("ecs.gn6e-c12g1.12xlarge");
  REQUIRE(steering.profile->nicGbps == 16);
  const Policy policy(steering, 4, 16, {.chunks = GENERATE(false, true)});
  const bool ll128 = GENERATE(false, true);
  // Also where NCCL itself would take the tree.
  const CostTable treeFirst = tableOf({{{kTree, kSimple}, 1}, {{kRing, kSimple}, 2}});
  for (uint64_t bytes = 10 * kMib; bytes <= 8192 * kMib; bytes += bytes / 7) {
    CAPTURE(bytes);
    const Call call{kAllReduce, bytes};
    CHECK(outcome(policy, call, tableFor(policy, call, ll128)).algorithm == kRing);
    CHECK(outcome(policy, call, treeFirst).algorithm == kRing);
  }
  CHECK(outcome(policy, {kAllReduce, 16 * kKib}).algorithm == kTree);
}

TEST_CASE("an all-gather gets several channels only from an NCCL that cuts them down") {
  const bool cuts = GENERATE(false, true);
  Steering steering = vpc();
  steering.rules = {Rule{.collective = kAllGather, .maxBytes = kMib, .choice = {kRing, kSimple, 16}}};
  const Policy policy(steering, 4, 4, {.cutsAllGatherChannels = cuts});
  CHECK(outcome(policy, {kAllGather, kKib}) == Choice{kRing, kSimple, cuts ? 16 : 0});
  for (const Profile& profile : builtInProfiles()) {
    const Policy model({.profile = profile}, 4, 4 * std::max(profile.gpus, 1));
    for (uint64_t bytes = kKib; bytes <= 64 * kMib; bytes *= 4)
      CHECK(outcome(model, {kAllGather, bytes}).channels <= 1);
  }
}

TEST_CASE("the tree is kept longer on a longer path, on a faster link and on more nodes") {
  const auto firstRing = [](double latencyUs, double gbps, int nodes) {
    const Policy policy({.profile = Profile{.nicGbps = gbps, .latencyUs = latencyUs}}, nodes, nodes);
    uint64_t bytes = kKib;
    while (outcome(policy, {kAllReduce, bytes}).algorithm == kTree && bytes < 1024 * kMib) bytes *= 2;
    return bytes;
  };
  CHECK(firstRing(30, 25, 8) > 128 * kKib);
  CHECK(firstRing(120, 25, 8) > firstRing(30, 25, 8));
  CHECK(firstRing(30, 100, 8) > firstRing(30, 25, 8));
  CHECK(firstRing(30, 25, 32) > firstRing(30, 25, 8));
}

TEST_CASE("each figure of a profile limits what it should") {
  const Call large{kAllReduce, 256 * kMib};
  const auto ring = [&](const Profile& profile, int gpus = 1) {
    return estimate(Cluster(profile, 4, 4 * gpus), large, {kRing, kSimple});
  };
  const Estimate plain = ring({.nicGbps = 8, .latencyUs = 20});
  CHECK(plain.limit == Limit::kNic);
  CHECK(plain.nodeBytes == 1.5 * 256 * kMib);
  CHECK(std::abs(plain.us / (plain.nodeBytes / 1000) - 1) < 0.01);
  CHECK(ring({.nicGbps = 8, .latencyUs = 20, .flowGbps = 0.5}).limit == Limit::kFlow);
  CHECK(ring({.nicGbps = 8, .latencyUs = 20, .messageUs = 1e5}).limit == Limit::kMessages);
  CHECK(ring({.gpuLinkGbps = 2, .nicGbps = 8, .latencyUs = 20}, 2).limit == Limit::kGpuLink);
  CHECK(ring({.nicGbps = 100, .latencyUs = 4000}, 8).limit == Limit::kWindow);

  // Half of the GPUs reach half of the NICs.
  const Profile twoNics{.gpus = 8, .gpuLink = GpuLink::kNvswitch, .nics = 2, .nicGbps = 8, .latencyUs = 20};
  CHECK(ring(twoNics, 4).us > 1.9 * ring(twoNics, 8).us);

  const Cluster cluster(*vpc().profile, 4, 4);
  CHECK(estimate(cluster, large, {kRing, kLl}).nodeBytes == 2 * plain.nodeBytes);
  CHECK(std::abs(estimate(cluster, large, {kRing, kLl128}).nodeBytes / plain.nodeBytes - 16.0 / 15) < 0.01);
}

TEST_CASE("on a fast fabric, NCCL's choice for the largest sums stands") {
  const Policy policy(steeringOf("lingjun-hpn"), 16, 128);
  const Call call{kAllReduce, 16384 * kMib};
  CHECK(outcome(policy, call, tableFor(policy, call, true)) == Choice{kRing, kSimple});
}

TEST_CASE("between two single GPUs a tree saves nothing, and the ring is kept") {
  const Policy policy({.profile = Profile{.nicGbps = 1, .latencyUs = 1000}}, 2, 2);
  for (const uint64_t bytes : {64 * kKib, 256 * kKib, 16 * kMib})
    CHECK(outcome(policy, {kAllReduce, bytes}).algorithm == kRing);
}

TEST_CASE("the model never turns a collective of over 512 KiB to LL") {
  for (const Profile& profile : builtInProfiles()) {
    for (const int nodes : {2, 4, 32}) {
      const Policy policy({.profile = profile}, nodes, nodes * std::max(profile.gpus, 1));
      for (uint64_t bytes = 513 * kKib; bytes <= 16 * kMib; bytes *= 2) {
        const CostTable table =
            tableOf({{{kTree, kSimple}, 1}, {{kRing, kSimple}, 2}, {{kTree, kLl}, 2}, {{kRing, kLl}, 2}});
        CAPTURE(profile.name, nodes, bytes);
        CHECK(outcome(policy, {kAllReduce, bytes}, table).protocol == kSimple);
      }
    }
  }
}

TEST_CASE("a communicator on some of a node's GPUs has only their share of a NIC") {
  const Profile profile{.gpus = 8, .nics = 2, .nicGbps = 80, .latencyUs = 20};
  const double whole = Cluster(profile, 4, 32).nicRate;
  CHECK(Cluster(profile, 4, 16).nicRate == whole);
  CHECK(Cluster(profile, 4, 4).nicRate == whole / 4);
  CHECK(Cluster(profile, 4, 4).channels == Cluster(profile, 4, 16).channels);
}

TEST_CASE("a group is priced as the small collectives that it is made of") {
  const Policy policy(vpc(), 8, 8);
  CHECK(outcome(policy, {kAllReduce, 4 * kMib}).algorithm == kRing);
  CHECK(outcome(policy, {kAllReduce, 4 * kMib, 256}).algorithm == kTree);
}

TEST_CASE("the model abstains where it cannot know") {
  const Call call{kAllReduce, 16 * kKib};
  const CostTable table = tableOf({{{kTree, kLl}, 2}, {{kRing, kLl}, 1}});
  const auto reason = [&](const Steering& steering, int nodes, int ranks, const CostTable& shown) {
    const Decision decision = Policy(steering, nodes, ranks).decide(call, shown);
    CHECK(decision.choice.has_value() == (decision.reason == Reason::kModel));
    return decision.reason;
  };
  CHECK(reason(vpc(), 8, 8, table) == Reason::kModel);
  CHECK(reason(vpc(), 1, 8, table) == Reason::kOneNode);
  CHECK(reason(vpc(), 8, 12, table) == Reason::kModel);
  CHECK(reason({}, 8, 8, table) == Reason::kNoProfile);
  CHECK(reason(vpc(), 8, 8, tableOf({})) == Reason::kNothingAllowed);
  CHECK(reason(vpc(), 8, 8, tableOf({{{kTree, kLl}, 2}, {{kNvlsTree, kSimple}, 1}})) == Reason::kNotPriced);
  CHECK(reason(vpc(), 8, 8, tableOf({{{kTree, kLl}, 1}, {{kRing, kLl}, 2}})) == Reason::kNoGain);
}

TEST_CASE("neither the model nor a rule picks a ring that carries the FP8 penalty") {
  const Call call{kAllReduce, 256 * kMib};
  Steering steering = vpc();
  if (GENERATE(false, true)) steering.rules = {{.choice = {kRing, kSimple}}};
  const Policy policy(steering, 16, 16);
  CHECK(outcome(policy, call).algorithm == kRing);
  CHECK(outcome(policy, call, withFp8Penalty(tableFor(policy, call))).algorithm == kTree);
}

TEST_CASE("a rule overrides the model, on any machine, unless NCCL has excluded its choice") {
  Steering steering = GENERATE(vpc(), Steering{});
  steering.rules = {{.maxBytes = kMib, .choice = {kRing, kLl128}, .line = 1},
                    {.maxBytes = kMib, .choice = {kRing, kSimple, 500}, .line = 2}};
  const Policy policy(steering, GENERATE(1, 8), 8);
  const CostTable table = tableOf({{{kTree, kLl}, 1}, {{kRing, kSimple}, 2}});
  const Decision decision = policy.decide({kAllReduce, kKib}, table);
  CHECK(decision.ruleLine == 2);
  CHECK(decision.choice == Choice{kRing, kSimple, 64});
  CHECK(policy.decide({kAllReduce, 2 * kMib}, table).reason != Reason::kRule);
}

TEST_CASE("a rule with half a pair chooses as if NCCL had excluded the rest") {
  const Steering plain = GENERATE(vpc(), Steering{});
  const Policy source(vpc(), 8, 8), unruled(plain, 8, 8);
  for (const char* pair : {"tree,any", "ring,ANY", "any,ll", "any,simple"}) {
    Steering steering = plain;
    steering.rules = parseRules(std::string("allreduce,0,-1,") + pair + ",-1,-1,-1", "rules")->rules;
    const Policy policy(steering, 8, 8);
    for (uint64_t bytes = kKib; bytes <= 256 * kMib; bytes *= 4) {
      CAPTURE(pair, bytes);
      const Call call{kAllReduce, bytes};
      const CostTable whole = tableFor(source, call, true);
      CostTable forced = whole;
      for (int entry = 0; entry < std::ssize(forced); ++entry) {
        if (!contains(steering.rules.at(0).entries(), choiceAt(entry))) forced[entry] = kExcluded;
      }
      CHECK(policy.decide(call, whole).reason == Reason::kRule);
      CHECK(outcome(policy, call, whole) == outcome(unruled, call, forced));
    }
  }
  CHECK(parseRules("allreduce,0,-1,any,any,-1,-1,-1", "rules")->skipped == 1);
}

TEST_CASE("deterministic sums depend on no size, group, rule, profile or arm") {
  Steering steering = GENERATE(vpc(), Steering{});
  steering.deterministic = true;
  steering.arm = GENERATE(Arm::kModel, Arm::kObserve, Arm::kOff);
  steering.rules = {{.choice = {kRing, kLl}}};
  const Policy policy(steering, GENERATE(1, 8), 8);
  const Policy source(vpc(), 8, 8);
  for (const Collective collective : {kAllReduce, kReduceScatter, kReduce}) {
    for (const Call call : {Call{collective, 4}, Call{collective, kMib, 50}, Call{collective, 1024 * kMib}}) {
      const Decision decision = policy.decide(call, tableFor(source, call, true));
      CHECK(policy.applies(decision));
      CHECK(decision.choice == Choice{collective == kAllReduce ? kTree : kRing, kSimple, 1});
    }
  }
  CHECK(policy.decide({kAllReduce, 4}, tableOf({{{kRing, kLl}, 1}})).choice == Choice{kRing, kLl, 1});
}

TEST_CASE("chunks are shortened only to fill a pipeline of Simple, and never below the window's need") {
  constexpr size_t kStock = 512 * kKib;
  const auto chunk = [](const Steering& steering, Collective collective, size_t bytes, const Choice& choice) {
    return Policy(steering, 8, 8, {.chunks = true}).chunkFor(collective, bytes, choice, kStock);
  };
  CHECK(chunk(vpc(), kAllReduce, kMib, {kTree, kSimple}) == 64 * kKib);
  CHECK(chunk(vpc(), kBroadcast, kMib, {kRing, kSimple}) == 64 * kKib);
  CHECK(chunk(vpc(), kBroadcast, 1024 * kMib, {kRing, kSimple}) == kStock);
  CHECK(chunk(vpc(), kAllReduce, kMib, {kRing, kSimple}) == kStock);
  CHECK(chunk(vpc(), kAllReduce, kMib, {kTree, kLl128}) == kStock);
  CHECK(chunk({.profile = Profile{.nicGbps = 25, .latencyUs = 500}}, kReduce, kMib, {kRing, kSimple}) ==
        kStock);
  CHECK(chunk({.arm = Arm::kObserve, .profile = vpc().profile}, kReduce, kMib, {kRing, kSimple}) == kStock);
}

TEST_CASE("whatever the machine, table and call, a choice is one that NCCL can run") {
  std::mt19937_64 random(4);
  const auto below = [&](uint64_t limit) { return static_cast<int>(random() % limit); };
  std::vector<Profile> profiles = builtInProfiles();
  profiles.push_back({.nicGbps = 0.001, .latencyUs = 1e6, .messageUs = 1e6});
  profiles.push_back({.gpus = 1024, .nics = 128, .nicGbps = 1e4, .latencyUs = 0.01, .flowGbps = 1e-9});
  int choices = 0;
  for (int trial = 0; trial < 20'000; ++trial) {
    const int nodes = 2 + below(1U << below(12));
    const int ranks = nodes << below(4);
    const Profile& profile = profiles[profiles.size() - 1 - below(below(4) == 0 ? 2 : profiles.size())];
    const Policy policy({.profile = profile}, nodes, ranks, {.chunks = below(2) == 0});
    const Call call{static_cast<Collective>(below(kCollectives)), random() >> below(64) >> below(2),
                    1 << below(3)};
    CostTable table = tableFor(policy, call, true);
    for (float& entry : table) entry = below(4) == 0 ? kExcluded : entry;
    const bool fp8 =
        ranks > 8 && call.collective == kAllReduce && table[entryOf(kTree, kSimple)] >= 0 && below(2) == 0;
    const auto choice = policy.decide(call, fp8 ? withFp8Penalty(table) : table).choice;
    if (!choice) continue;
    ++choices;
    const double us = estimate(*policy.cluster(), call, *choice).us;
    const bool sound = table[entryOf(*choice)] >= 0 && !(fp8 && choice->algorithm == kRing) && us > 0 &&
                       std::isfinite(us) && choice->channels >= 0 &&
                       choice->channels <= (takesChannels(choice->algorithm) ? 32 : 0);
    if (!sound) FAIL("trial " << trial << " on " << profile.name);
  }
  CHECK(choices > 1000);
}

TEST_CASE("the digest follows what is applied, and nothing else") {
  const Steering plain = vpc();
  const auto digestWith = [&](Arm arm, const auto& change) {
    Steering steering = plain;
    steering.arm = arm;
    change(steering);
    return steering.digest();
  };
  const auto nothing = [](Steering&) {};
  const auto rename = [](Steering& steering) { steering.rulesFile = steering.profile->name = "other"; };
  const auto slow = [](Steering& steering) { steering.profile->latencyUs += 1; };
  const auto addRule = [](Steering& steering) { steering.rules.emplace_back(); };
  const auto pin = [](Steering& steering) { steering.deterministic = true; };
  const std::set distinct{plain.digest(),
                          digestWith(Arm::kModel, slow),
                          digestWith(Arm::kModel, addRule),
                          digestWith(Arm::kModel, pin),
                          digestWith(Arm::kObserve, nothing),
                          digestWith(Arm::kOff, nothing),
                          digestWith(Arm::kOff, pin),
                          Steering{}.digest()};
  CHECK(distinct.size() == 8);
  CHECK(digestWith(Arm::kModel, rename) == plain.digest());
  Steering named = plain;
  named.profileIsNamed = true;
  CHECK(plain.settingsDigest(true) == Steering{}.digest());
  CHECK(named.settingsDigest(false) == Steering{}.digest());
  CHECK(named.settingsDigest(true) == plain.digest());
  for (const Arm arm : {Arm::kObserve, Arm::kOff}) {
    CHECK(digestWith(arm, slow) == digestWith(arm, nothing));
    CHECK(digestWith(arm, addRule) == digestWith(arm, nothing));
  }
}

}  // namespace
}  // namespace braid::tuner
