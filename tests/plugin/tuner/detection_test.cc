// Detection, on made-up sysfs trees. The machines are written out here, apart from the built-in table.
#include "tests/fixtures/support/catch.h"
#include "tests/plugin/tuner/made_up_sysfs.h"
#include "tuner/hardware.h"
#include "tuner/instance_table.h"

namespace braid::tuner {
namespace {

using test::MadeUpSysfs;

struct Machine {
  const char* type;
  double nodeGbps;
  int gpuId;
  int gpus;
  int cpus;
  int erdma = 0;
  int mellanox = 0;

  void plugInto(MadeUpSysfs& sysfs) const {
    sysfs.addFunctions(2, 0x1af4, 0x1000, 0x020000);  // virtio
    sysfs.addGpus(gpus, gpuId);
    sysfs.addErdma(erdma);
    sysfs.addMellanox(mellanox);
    sysfs.setCpus(cpus);
  }
};

constexpr Machine kMachines[] = {
    {"gn6v-c8g1.16xlarge", 20, 0x1db1, 8, 64},        {"ebmgn6v.24xlarge", 30, 0x1db1, 8, 96},
    {"gn6e-c12g1.12xlarge", 16, 0x1db5, 4, 48},       {"ebmgn6e.24xlarge", 32, 0x1db5, 8, 96},
    {"gn6i-c24g1.24xlarge", 30, 0x1eb8, 4, 96},       {"ebmgn6i.24xlarge", 30, 0x1eb8, 4, 96},
    {"gn7i-8x.16xlarge", 32, 0x2236, 8, 64},          {"gn7i-8x.32xlarge", 64, 0x2236, 8, 128},
    {"ebmgn7i.32xlarge", 64, 0x2236, 4, 128},         {"ebmgn7ix.32xlarge", 160, 0x2236, 8, 128, 2},
    {"gn7-c13g1.26xlarge", 30, 0x20b0, 8, 104},       {"ebmgn7.26xlarge", 30, 0x20b0, 8, 104},
    {"gn7e-c16g1.8xlarge", 16, 0x20b2, 2, 32},        {"ebmgn7e.32xlarge", 64, 0x20b2, 8, 128},
    {"ebmgn7ex.32xlarge", 160, 0x20b2, 8, 128, 2},    {"ebmgn7ex.32xlarge", 160, 0x20f3, 8, 128, 2},
    {"sccgn7ex.32xlarge", 800, 0x20b2, 8, 128, 0, 8}, {"gn8is.4xlarge", 16, 0x26ba, 1, 16, 1},
    {"gn8is-8x.32xlarge", 100, 0x26ba, 8, 128, 1},    {"ebmgn8is.32xlarge", 160, 0x26b7, 8, 128, 2},
    {"ebmgn8ia.64xlarge", 160, 0x26ba, 4, 256, 2},    {"gn8v-8x.16xlarge", 32, 0x2329, 8, 64, 1},
    {"gn8v-8x.48xlarge", 100, 0x2329, 8, 192, 1},     {"ebmgn8v.48xlarge", 160, 0x232c, 8, 192, 2},
    {"ebmgn9g.64xlarge", 360, 0x2bff, 8, 256, 2},     {"ebmgn9gc.64xlarge", 360, 0x2bb3, 8, 256, 2},
    {"ebmgn9ge.64xlarge", 360, 0x2bb3, 8, 256, 2},    {"lingjun-hpn", 3200, 0x2324, 8, 192, 0, 18},
};

std::string figuresOfType(const std::string& type) {
  auto profile = findProfile(type);
  REQUIRE(profile.ok());
  return canonicalFigures(*profile);
}

std::string detectedFigures(const MadeUpSysfs& sysfs) {
  const std::optional<Profile> profile = detectProfile(sysfs.path());
  return profile ? canonicalFigures(*profile) : "none";
}

std::string figuresOnAlibaba(const Machine& machine) {
  MadeUpSysfs sysfs;
  sysfs.setAlibabaDmi();
  machine.plugInto(sysfs);
  return detectedFigures(sysfs);
}

TEST_CASE("Every family is detected, with the figures that its name gives") {
  for (const Machine& machine : kMachines) {
    INFO(machine.type);
    CHECK(figuresOnAlibaba(machine) == figuresOfType(machine.type));
    auto named = findProfile(machine.type);
    CHECK(named->nics * named->nicGbps == machine.nodeGbps);
    CHECK(named->gpus == machine.gpus);
  }
}

TEST_CASE("No built-in size is taken for one with other figures") {
  for (const InstanceFamily& family : instanceFamilies()) {
    for (const InstanceSize& size : family.sizes) {
      INFO(size.name);
      const Machine machine{size.name,
                            0,
                            family.gpu->pciIds[0] != 0 ? family.gpu->pciIds[0] : 0x2bff,
                            size.gpus,
                            size.cpus != 0 ? size.cpus : 128,
                            family.nic == NicKind::kErdma ? family.nics : 0,
                            family.mellanoxFunctions};
      CHECK(figuresOnAlibaba(machine) == figuresOfType(size.name));
    }
  }
}

TEST_CASE("A container gets the figures of its host") {
  for (const Machine& machine : kMachines) {
    INFO(machine.type);
    MadeUpSysfs sysfs;
    machine.plugInto(sysfs);
    // It has no verbs device, four CPUs and, where eRDMA can vouch for the cloud, no DMI.
    sysfs.setCpus(4, "online");
    if (machine.erdma == 0) sysfs.setDmi("Alibaba Cloud", "kind");
    CHECK(detectedFigures(sysfs) == figuresOfType(machine.type));
  }
}

TEST_CASE("A sandbox that shows some of the GPUs gets the figures of its host") {
  for (const int gpus : {1, 2, 4}) {
    CHECK(figuresOnAlibaba({"", 0, 0x20b2, gpus, 128, 2}) == figuresOfType("ebmgn7ex.32xlarge"));
    CHECK(figuresOnAlibaba({"", 0, 0x20b2, gpus, 128, 1}) == figuresOfType("ebmgn7ex.32xlarge"));
    CHECK(figuresOnAlibaba({"", 0, 0x1db5, gpus, 96}) == figuresOfType("gn6e-c12g1.24xlarge"));
  }
}

TEST_CASE("Of sizes that look alike, the slowest stands") {
  SECTION("the count of CPUs is of no size") {
    CHECK(figuresOnAlibaba({"", 0, 0x2329, 8, 96, 1}) == figuresOfType("gn8v-8x.16xlarge"));
  }
  SECTION("eRDMA interfaces are not attached") {
    CHECK(figuresOnAlibaba({"", 0, 0x20b2, 8, 128, 0}) == figuresOfType("ebmgn7e.32xlarge"));
    CHECK(figuresOnAlibaba({"", 0, 0x26ba, 8, 128, 0}) == figuresOfType("gn8is-8x.32xlarge"));
  }
}

TEST_CASE("Switches, audio and virtual functions are not counted as GPUs") {
  MadeUpSysfs sysfs;
  Machine{"", 0, 0x2329, 8, 192, 2}.plugInto(sysfs);
  sysfs.addNvswitches(4);
  sysfs.addFunctions(8, 0x10de, 0x22ba, 0x040300);
  sysfs.write(sysfs.addFunctions(1, 0x10de, 0x2329, 0x030200) + "physfn", "");
  CHECK(detectedFigures(sysfs) == figuresOfType("ebmgn8v.48xlarge"));
}

TEST_CASE("An unknown machine has no profile") {
  MadeUpSysfs sysfs;
  CHECK(detectedFigures(sysfs) == "none");
  SECTION("the same GPUs elsewhere") {
    kMachines[0].plugInto(sysfs);
    CHECK(detectedFigures(sysfs) == "none");
    sysfs.setDmi("Amazon EC2", "p3.16xlarge");
    CHECK(detectedFigures(sysfs) == "none");
  }
  SECTION("two kinds of GPU") {
    kMachines[0].plugInto(sysfs);
    sysfs.setAlibabaDmi();
    sysfs.addGpus(1, 0x1eb8);
    CHECK(detectedFigures(sysfs) == "none");
  }
  SECTION("on Alibaba Cloud") {
    for (const Machine& machine : {Machine{"no GPU", 0, 0, 0, 256, 2},
                                   {"another GPU", 0, 0x20b7, 4, 128},
                                   {"another GPU with eRDMA", 0, 0x2330, 8, 192, 2},
                                   {"more GPUs", 0, 0x20b2, 16, 128, 2},
                                   {"more eRDMA", 0, 0x26ba, 8, 128, 4},
                                   {"Mellanox beside H20", 0, 0x2329, 8, 192, 0, 8},
                                   {"half of HPN's ports", 0, 0x2324, 8, 192, 0, 8}}) {
      INFO(machine.type);
      CHECK(figuresOnAlibaba(machine) == "none");
    }
  }
}

TEST_CASE("The GPUs of any cloud are described") {
  MadeUpSysfs sysfs;
  sysfs.addGpus(8, 0x2330);  // H100
  sysfs.addNvswitches(4);
  Profile profile;
  describeGpus(readHardware(sysfs.path()), profile);
  CHECK(profile.gpus == 8);
  CHECK(profile.computeCapability == 90);
  CHECK(profile.gpuLink == GpuLink::kNvswitch);
  CHECK_THAT(profile.sources["compute_capability"], Mentions("estimate"));
}

}  // namespace
}  // namespace braid::tuner
