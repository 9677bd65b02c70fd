// From a run's figures to a profile.
#include "tools/bench/profile.h"

#include "tests/fixtures/support/catch.h"
#include "tests/plugin/tuner/made_up_sysfs.h"

namespace braid::bench {
namespace {

Report runOver(const Carrier& carrier, double oneFlow, double manyFlows) {
  return {.plan = {.cases = profileCases()},
          .hosts = {{}, {}},
          .carriers = {{carrier, carrier}},
          .samples = {{{{.value = 90}, {.value = 31.234}, {.value = 30}}},
                      {{{.messagesPerSecond = 400000}}},
                      {{{.value = oneFlow}}},
                      {{{.value = manyFlows}}}}};
}

TEST_CASE("A measured profile has the run's medians, in its own units, and the host's GPUs") {
  test::MadeUpSysfs sysfs;
  sysfs.addGpus(4, 0x1db5);
  const Carrier tcp{.transport = "socket", .device = "eth0"};
  tuner::Profile profile = measuredProfile(runOver(tcp, 1, 3), sysfs.path());
  CHECK(canonicalFigures(profile) ==
        "gpus=4 compute_capability=70 gpu_link=nvlink gpu_link_gbps=1200 nics=1 nic=tcp nic_gbps=24 "
        "latency_us=31.2 message_us=2.5 flow_gbps=8");
  CHECK(profile.sources["latency_us"] == "braid bench, latency-8B, between two hosts");

  profile = measuredProfile(runOver(tcp, 3.5, 3), sysfs.path());
  CHECK((profile.nicGbps == 28 && profile.flowGbps == 0));
}

TEST_CASE("A measured profile counts the active adapters that are like the measured one") {
  const test::MadeUpSysfs sysfs;
  const auto addAdapter = [&](const std::string& name, const char* layer, const char* state) {
    sysfs.write("class/infiniband/" + name + "/ports/1/link_layer", layer);
    sysfs.write("class/infiniband/" + name + "/ports/1/state", state);
    sysfs.write("class/infiniband/" + name + "/ports/1/rate", "200 Gb/sec (4X HDR)");
  };
  addAdapter("mlx5_0", "InfiniBand", "4: ACTIVE");
  addAdapter("mlx5_1", "InfiniBand", "4: ACTIVE");
  addAdapter("mlx5_2", "InfiniBand", "1: DOWN");
  addAdapter("mlx5_3", "Ethernet", "4: ACTIVE");
  const auto over = [&](const char* device) {
    return canonicalFigures(
        measuredProfile(runOver({.transport = "ib", .device = device}, 1, 1), sysfs.path()));
  };
  CHECK_THAT(over("mlx5_1"), Mentions("nics=2 nic=infiniband"));
  CHECK_THAT(over("mlx5_3"), Mentions("nics=1 nic=roce"));
}

}  // namespace
}  // namespace braid::bench
