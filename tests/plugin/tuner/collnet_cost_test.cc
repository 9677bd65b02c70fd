// When the tuner picks Braid's CollNet.
#include "tuner/collnet_cost.h"

#include "plugin/collnet/schedule/peer_schedule.h"
#include "tests/fixtures/support/catch.h"
#include "tuner/policy.h"
#include "tuner/stock_table.h"

namespace braid::tuner {
namespace {

static_assert(kMaxNodesInTeam == collnet::PeerSchedule::kMaxInMesh);
static_assert(kBytesWorthAHop == collnet::PeerSchedule::kHopBytes);
static_assert(kMaxBytesSummedByAll == collnet::PeerSchedule::kMaxBytesSummedByAll);

// Whether CollNet runs on nodes of one GPU, if NCCL gives it this cost.
bool runsCollNet(int nodes, int reducers, const Call& call, float ncclsCost = 1e9) {
  const Steering steering{
      .profile = Profile{.nicGbps = 25, .latencyUs = 40}, .collNet = true, .reducers = reducers};
  const Policy policy(steering, nodes, nodes);
  CostTable table = stockTable(*policy.cluster(), call, false);
  const bool allReduces = call.collective == Collective::kAllReduce;
  table[entryOf(allReduces ? Algorithm::kCollNetChain : Algorithm::kCollNetDirect, Protocol::kSimple)] =
      ncclsCost;
  return isCollNet(policy.decide(call, table).choice.value_or(cheapestOf(table).value()).algorithm);
}

Steering steeringUnder(Environment environment) {
  environment.emplace("NCCL_BRAID_INSTANCE", "ecs.ebmgn7ex.32xlarge");
  return *loadSteering(environment, "/nonexistent");
}

TEST_CASE("CollNet among peers is picked for its hops, and never for bandwidth that it does not have") {
  for (const int nodes : {4, 8, 64}) {
    CAPTURE(nodes);
    CHECK(runsCollNet(nodes, 0, {Collective::kAllReduce, 32 << 10}));
    CHECK_FALSE(runsCollNet(nodes, 0, {Collective::kAllReduce, 1 << 30}, 1));
    CHECK_FALSE(runsCollNet(nodes, 0, {Collective::kAllGather, 1 << 30}));
    CHECK_FALSE(runsCollNet(nodes, 0, {Collective::kAllReduce, 32 << 10}, kExcluded));
  }
}

TEST_CASE("with several GPUs a node, CollNet among peers is picked for sending less than a ring") {
  const Call large{Collective::kAllReduce, 256 << 20};
  for (const auto& [nodes, gpus] : {std::pair(4, 4), std::pair(4, 8)}) {
    CAPTURE(nodes, gpus);
    const Policy policy({.profile = Profile{.gpus = gpus, .nicGbps = 32, .latencyUs = 20}, .collNet = true},
                        nodes, nodes * gpus);
    CHECK(policy.cluster()->channels == 3 * policy.cluster()->rings);
    CostTable table = stockTable(*policy.cluster(), large, false);
    table[entryOf(Algorithm::kCollNetChain, Protocol::kSimple)] = 1e9;
    CHECK(policy.decide(large, table).choice.value().algorithm == Algorithm::kCollNetChain);
  }
}

TEST_CASE("NVLS through Braid's CollNet is priced as CollNet, and gives way where that is slow") {
  const Call large{Collective::kAllReduce, 1 << 30};
  const Policy policy(
      {.profile = Profile{.gpus = 8, .nicGbps = 100, .latencyUs = 20}, .collNet = true, .reducers = 1}, 8,
      64);
  CostTable table = stockTable(*policy.cluster(), large, false);
  table[entryOf(Algorithm::kNvls, Protocol::kSimple)] =
      table[entryOf(Algorithm::kRing, Protocol::kSimple)] / 4;
  REQUIRE(cheapestOf(table).value().algorithm == Algorithm::kNvls);
  CHECK(policy.decide(large, table).choice.value().algorithm == Algorithm::kRing);
}

TEST_CASE("reducers are picked for large all-reduces only if there are enough of them") {
  const Call large{Collective::kAllReduce, 256 << 20};
  CHECK(runsCollNet(4, 4, large));
  CHECK(runsCollNet(8, 6, large));
  // NCCL prices CollNet as a switch, and would take it.
  CHECK_FALSE(runsCollNet(8, 4, large, 1));
  CHECK_FALSE(runsCollNet(4, 4, {Collective::kReduceScatter, 256 << 20}, 1));
}

TEST_CASE("the mode and the number of reducers are part of the digest") {
  const Environment on{{"NCCL_COLLNET_ENABLE", "1"}};
  const auto with = [](Environment environment, const char* name, const char* value) {
    environment[name] = value;
    return environment;
  };
  const uint64_t off = steeringUnder({}).digest();
  const Steering two = steeringUnder(with(on, "NCCL_BRAID_REDUCERS", "a:1,b:1"));
  CHECK(steeringUnder(on).digest() != off);
  CHECK(steeringUnder({{"NCCL_PROTO", "^LL128"}}).digest() != off);
  CHECK(steeringUnder({{"NCCL_TUNER_PLUGIN", "none"}}).digest() != off);
  CHECK(steeringUnder({{"NCCL_TUNER_PLUGIN", "braid"}}).digest() == off);
  CHECK(two.digest() != steeringUnder(on).digest());
  CHECK(two.digest() != steeringUnder(with(on, "NCCL_BRAID_REDUCERS", "a:1")).digest());
  CHECK_THAT(two.summary(), Mentions("CollNet through 2 reducers"));
  CHECK(steeringUnder({{"NCCL_BRAID_REDUCERS", "a:1"}}).digest() == off);
  // Another plugin's CollNet is not Braid's to price.
  CHECK_FALSE(steeringUnder(with(on, "NCCL_TUNER_PLUGIN", "braid")).collNet);
  CHECK(loadSteering(with(on, "NCCL_TUNER_PLUGIN", "braid"), "/nonexistent", "socket")->collNet);
}

}  // namespace
}  // namespace braid::tuner
