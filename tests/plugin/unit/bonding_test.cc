// Which NICs are bonded, on made-up sysfs trees.
#include "plugin/core/device/bonding.h"

#include "plugin/base/util/text.h"
#include "tests/fixtures/support/catch.h"
#include "tests/fixtures/support/scratch_folder.h"

namespace braid {
namespace {

constexpr const char* kFirstSwitch = "pci0000:00/0000:00:01.0/0000:01:00.0/";
constexpr const char* kSecondSwitch = "pci0000:00/0000:00:02.0/0000:11:00.0/";
constexpr const char* kRootBus = "pci0000:00/";

class MachineWithNics : public test::ScratchFolder {
 public:
  void addGpu(const std::string& under, int numaNode = 0) {
    addFunction(under, numaNode, "0x10de", "0x030200");
  }

  RailInfo& addNic(const std::string& under, int numaNode = 0, int speedMbps = 100'000) {
    return rails_.emplace_back(RailInfo{.fabric = fabricNamed("TCP"),
                                        .pciPath = addFunction(under, numaNode, "0x1af4", "0x020000"),
                                        .speedMbps = speedMbps,
                                        .capabilities = {.ridesHandshake = true}});
  }

  RailInfo& addAdapter(const std::string& under, int numaNode = 0) {
    RailInfo& rail = addNic(under, numaNode);
    rail.fabric = fabricNamed("RoCE");
    rail.capabilities = {.gpuMemory = true};
    return rail;
  }

  // Of the last card.
  RailInfo& addSecondPort() {
    RailInfo& port = rails_.emplace_back(RailInfo(rails_.back()));
    port.pciPath.back() = '1';
    return port;
  }

  std::string addFunction(const std::string& under, int numaNode, const char* vendor, const char* pciClass) {
    const std::string address = format("0000:%02x:00.0", nextBus_++);
    const std::string folder = "sys/devices/" + under + address;
    write(folder + "/vendor", vendor);
    write(folder + "/class", pciClass);
    write(folder + "/numa_node", std::to_string(numaNode));
    std::filesystem::create_directories(path() / "sys/bus/pci/devices");
    std::filesystem::create_symlink(path() / folder, path() / "sys/bus/pci/devices" / address);
    return std::filesystem::canonical(path() / folder);
  }

  // Such as "0+2 1".
  std::string bonds(const Environment& environment = {}, bool ncclRunsOwnRdma = false) const {
    auto settings = parseSettings(environment);
    if (!settings.ok()) return settings.status().message();
    std::string text;
    for (const auto& members : Bonding(*settings, ncclRunsOwnRdma, path()).plan(rails_)) {
      for (const size_t member : members) text += (member == members[0] ? " " : "+") + std::to_string(member);
    }
    return text.substr(1);
  }

  // Those that may carry the GPU traffic of the first.
  std::string standIns(const Environment& environment = {}) const {
    auto settings = parseSettings(environment);
    const Bonding bonding(*settings, true, path());
    std::vector<std::string> found;
    for (size_t other = 1; other < rails_.size(); ++other) {
      if (bonding.mayStandIn(rails_[0], rails_[other])) found.push_back(std::to_string(other));
    }
    return join(found, " ");
  }

 private:
  std::vector<RailInfo> rails_;
  int nextBus_ = 0x20;
};

const Environment kAlwaysBond{{"NCCL_BRAID_BOND", "1"}};

}  // namespace

TEST_CASE("auto bonds the equal ports of one card, and separate cards only on request") {
  MachineWithNics machine;
  machine.addNic(kRootBus);
  machine.addSecondPort();
  machine.addNic(kRootBus);
  machine.addSecondPort().speedMbps = 25'000;
  CHECK(machine.bonds() == "0+1 2 3");
  CHECK(machine.bonds({{"NCCL_BRAID_BOND", " Auto"}}, true) == "0+1 2 3");
  CHECK(machine.bonds({{"NCCL_BRAID_BOND", "0"}}) == "0 1 2 3");
  CHECK(machine.bonds({{"NCCL_NET_MERGE_LEVEL", "LOC"}}) == "0 1 2 3");
  CHECK(machine.bonds(kAlwaysBond) == "0+1+2+3");
}

TEST_CASE("TCP NICs on no PCI bus are bonded, and such RDMA adapters are not") {
  MachineWithNics machine;
  for (int nic = 0; nic < 2; ++nic) machine.addNic(kRootBus).pciPath.clear();
  for (int nic = 0; nic < 2; ++nic) machine.addAdapter(kRootBus).pciPath.clear();
  CHECK(machine.bonds() == "0+1 2 3");
}

TEST_CASE("an adapter's ports stay apart if NCCL numbers them too, or if the user tells them apart") {
  MachineWithNics machine;
  machine.addAdapter(kFirstSwitch);
  machine.addSecondPort();
  machine.addAdapter(kSecondSwitch);
  machine.addSecondPort().place.plane = 1;
  CHECK(machine.bonds() == "0+1 2 3");
  CHECK(machine.bonds({}, true) == "0 1 2 3");
  CHECK(machine.bonds({{"NCCL_IB_MERGE_NICS", "0"}}) == "0 1 2 3");
}

TEST_CASE("GPU traffic leaves its PCIe switch only where NCCL does not use LL128") {
  MachineWithNics machine;
  for (const char* under : {kFirstSwitch, kFirstSwitch, kSecondSwitch, kRootBus}) machine.addAdapter(under);
  machine.addAdapter(kRootBus, 1);
  machine.addFunction(kFirstSwitch, 0, "0x10de", "0x068000");  // an NVSwitch
  machine.addFunction(kFirstSwitch, 0, "0x1013", "0x030000");  // a console's display
  machine.addGpu(kRootBus);
  CHECK(machine.standIns() == "1 2 3");
  CHECK(machine.standIns({{"NCCL_TOPO_FILE", "something"}}) == "1");
  machine.addGpu(kFirstSwitch);
  CHECK(machine.standIns() == "1");
  CHECK(machine.standIns({{"NCCL_PROTO", "^LL128"}}) == "1 2 3 4");
  CHECK(machine.bonds(kAlwaysBond) == "0+1 2+3 4");
  CHECK(machine.bonds({{"NCCL_BRAID_BOND", "1"}, {"NCCL_PROTO", "Simple"}}) == "0+1+2+3+4");
}

TEST_CASE("NICs that NCCL may have been told of by name keep their names") {
  MachineWithNics machine;
  machine.addNic(kRootBus);
  machine.addSecondPort();
  for (const char* name : {"NCCL_TOPO_FILE", "NCCL_GRAPH_FILE", "NCCL_NET_FORCE_MERGE"}) {
    CAPTURE(name);
    CHECK(machine.bonds({{name, "something"}}) == "0 1");
    CHECK(machine.bonds({{name, ""}}) == "0+1");
    CHECK(machine.bonds({{name, "something"}, {"NCCL_BRAID_BOND", "1"}}) == "0+1");
  }
  machine.write("var/run/nvidia-topologyd/virtualTopology.xml", "<system/>");
  CHECK(machine.bonds() == "0 1");
}

TEST_CASE("a bond has at most eight NICs, all of one kind") {
  MachineWithNics machine;
  machine.addNic(kRootBus).fabric = fabricNamed("RoCE");
  machine.addNic(kRootBus).staysOnHost = true;
  machine.addNic(kRootBus).capabilities.gpuMemory = true;
  machine.addNic(kRootBus).capabilities.dmaBuf = true;
  for (int nic = 0; nic < 10; ++nic) machine.addNic(kRootBus);
  CHECK(machine.bonds(kAlwaysBond) == "0 1 2 3 4+5+6+7+8+9+10+11 12+13");
}

TEST_CASE("bad settings of bonding and recovery are named, with the cure") {
  const auto errorFor = [](const std::string& name, const std::string& value) {
    return parseSettings({{name, value}}).status().message();
  };
  for (const std::string value : {"2", "-1", "eth0,eth1"})
    CHECK_THAT(errorFor("NCCL_BRAID_BOND", value), Mentions("NCCL_BRAID_BOND=" + value));
  CHECK_THAT(errorFor("NCCL_BRAID_BOND", "eth0,eth1"), Mentions("auto, 0, 1"));
  for (const std::string value : {"-1", "1.5", "30s", "never", "2147483648", "99999999999999999999"}) {
    CHECK_THAT(errorFor("NCCL_BRAID_PEER_TIMEOUT", value),
               Mentions("NCCL_BRAID_PEER_TIMEOUT=" + value) && Mentions("whole seconds, or 0 for never"));
  }
  CHECK(parseSettings({})->peerTimeout.count() == 300);
  CHECK(parseSettings({{"NCCL_BRAID_PEER_TIMEOUT", "0"}})->peerTimeout.count() == 0);
  CHECK(parseSettings({{"NCCL_BRAID_PEER_TIMEOUT", " 45\r"}})->peerTimeout.count() == 45);
}

}  // namespace braid
