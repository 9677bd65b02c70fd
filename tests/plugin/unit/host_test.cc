// Settings, and what is chosen from them and the machine.
#include <sched.h>

#include <thread>

#include "net_socket/stream_plan.h"
#include "plugin/base/net/interface_choice.h"
#include "plugin/base/os/cores.h"
#include "plugin/base/util/text.h"
#include "plugin/core/peer/routes.h"
#include "tests/fixtures/support/catch.h"
#include "tests/fixtures/support/scratch_folder.h"

namespace braid {
namespace {

Settings settingsOf(const Environment& environment) {
  auto settings = parseSettings(environment);
  if (!settings.ok()) FAIL(settings.status().message());
  return *settings;
}

std::string errorOf(const Environment& environment) {
  const auto settings = parseSettings(environment);
  return settings.ok() ? "no error" : settings.status().message();
}

Interface nic(const std::string& name, const std::string& kind, const std::string& subnets,
              bool gateway = false) {
  static unsigned index = 0;
  Interface made{.name = name,
                 .index = ++index,
                 .kind = kind,
                 .running = true,
                 .loopback = name == "lo",
                 .hasGateway = gateway};
  for (const std::string& subnet : split(subnets, ' '))
    made.addresses.push_back(Subnet::parse(subnet).value());
  return made;
}

std::string chosen(const std::vector<Interface>& all, const Environment& environment = {}) {
  auto interfaces = chooseInterfaces(all, settingsOf(environment));
  if (!interfaces.ok()) return interfaces.status().message();
  std::vector<std::string> words;
  for (const Interface& interface : *interfaces) {
    words.push_back(interface.name);
    for (const Subnet& subnet : interface.addresses) words.push_back(subnet.address.text());
  }
  return join(words, " ");
}

ListenAddress listenAddress(const std::string& address, bool isChosen) {
  return {IpAddress::parse(address).value(), isChosen, 100, 200};
}

std::string routes(const std::vector<Interface>& interfaces, size_t own,
                   const std::vector<ListenAddress>& listenAddresses) {
  const Host host{.interfaces = interfaces, .allInterfaces = interfaces};
  std::vector<std::string> texts;
  for (const Route& route : planRoutes(host, own, listenAddresses)) texts.push_back(route.text());
  return join(texts, "; ");
}

const Interface kLoopback = nic("lo", "", "127.0.0.1/8 ::1/128");

}  // namespace

TEST_CASE("settings are read as people type them") {
  const Settings settings = settingsOf({{"NCCL_BRAID_TRANSPORT", " Socket\r"},
                                        {"NCCL_BRAID_PORT_RANGE", "40000 - 40100"},
                                        {"NCCL_BRAID_TCP_CONGESTION", ""},
                                        {"NCCL_SOCKET_FAMILY", "AF_INET6"},
                                        {"NCCL_SOCKET_NTHREADS", "99"},
                                        {"NCCL_SOCKET_SNDBUF", "0x100000"},
                                        {"NCCL_SOCKET_RCVBUF", "-1"}});
  CHECK(settings.transport == "socket");
  CHECK(settings.portRange->high == 40100);
  CHECK(settings.congestion == "auto");
  CHECK(settings.ipVersion == 6);
  CHECK(settings.socketThreads == 16);
  CHECK(settings.sendBufferBytes == 1 << 20);
  CHECK(!settings.receiveBufferBytes);
}

TEST_CASE("a mistyped value is named, with the cure") {
  CHECK_THAT(errorOf({{"NCCL_BRAID_TRANSPORT", "sokcet"}}),
             Mentions("NCCL_BRAID_TRANSPORT=sokcet") && Mentions("did you mean socket?"));
  CHECK_THAT(errorOf({{"NCCL_BRAID_IFNAME", "10.0.0.0/33"}}), Mentions("10.0.0.0/33 is not a subnet"));
  for (const char* range : {"abc", "5-4", "0-10", "1-65536", "10-", "-10", "1:2", "1-2-3"}) {
    CHECK_THAT(errorOf({{"NCCL_BRAID_PORT_RANGE", range}}), Mentions("write LOW-HIGH"));
  }
}

TEST_CASE("no value of a variable of NCCL's own stops Braid") {
  for (const SettingSpec& spec : settingsTable()) {
    if (std::string_view(spec.name).starts_with("NCCL_BRAID_")) continue;
    for (const char* value :
         {"auto", "true", "-7", "1.5", "99999999999999999999", "a/b", ":", "^", "=,", "\"1\"", "1 # why"})
      CHECK(errorOf({{spec.name, value}}) == "no error");
  }
}

TEST_CASE("odd values of NCCL's variables mean what they mean to stock, and are named") {
  const Settings settings = settingsOf({{"NCCL_IB_TIMEOUT", "22   # big fabric"},
                                        {"NCCL_COLLNET_ENABLE", "1 # on"},
                                        {"NCCL_IB_PCI_RELAXED_ORDERING", "false"},
                                        {"NCCL_IB_GID_INDEX", "auto"},
                                        {"NCCL_SOCKET_FAMILY", "IPv4"},
                                        {"NCCL_IB_ADDR_RANGE", "10.1.0.0/16,10.2.0.0/16"}});
  CHECK(settings.ibTimeout == 22);
  CHECK(settings.collNet);
  CHECK(settings.relaxedOrdering == 0);
  CHECK(!settings.gidIndex);
  CHECK(!settings.ipVersion);
  CHECK(settings.gidRange.value().address.text() == "10.1.0.0");
  CHECK(settings.oddValues.size() == 4);
  CHECK_THAT(join(settings.oddValues, "\n"), Mentions("NCCL_IB_GID_INDEX=auto is not valid: it is ignored"));
}

TEST_CASE("NCCL_IB_HCA's fields are port, rail and plane, and any may be empty") {
  const NameFilter filter("=x::0:1,y:2:3,z:::4,:1");
  CHECK(filter.admits("x", 1));
  CHECK(!filter.admits("y", 1));
  CHECK(!filter.admits("d", 1));
  CHECK(filter.placeOf("x", 2) == RailAndPlane{0, 1});
  CHECK(filter.placeOf("y", 2) == RailAndPlane{3, -1});
  CHECK(filter.placeOf("z", 1) == RailAndPlane{-1, 4});
}

TEST_CASE("a mistyped name gets a warning with the nearest one") {
  const auto warnings = unknownSettings(
      {{"NCCL_BRAID_PORTRANGE", "1-2"}, {"NCCL_BRAID_TRANSPORT", "auto"}, {"NCCL_DEBUG", "INFO"}});
  REQUIRE(warnings.size() == 1);
  CHECK_THAT(warnings[0], Mentions("did you mean NCCL_BRAID_PORT_RANGE?"));
}

TEST_CASE("the manual's tables are those of the settings table, whose defaults are valid") {
  std::string manual;
  std::getline(std::ifstream(BRAID_SOURCE "/docs/settings.md"), manual, '\0');
  std::map<SettingSpec::Group, std::string> tables;
  for (const SettingSpec& spec : settingsTable()) {
    const auto& [text, isValue] = spec.byDefault;
    const std::string shown = isValue ? format("`%s` ", text) : *text == '\0' ? "" : format("%s ", text);
    tables[spec.group] += format("| `%s` | %s| %s |\n", spec.name, shown.c_str(), spec.help);
    Settings settings;
    CHECK((!isValue || spec.parse(text, settings).ok()));
  }
  for (const auto& [group, rows] : tables) {
    INFO("docs/settings.md should have this table:\n" << rows);
    CHECK(manual.find("|---|---|---|\n" + rows + "\n") != std::string::npos);
  }
}

TEST_CASE("Braid never gives up before a queue pair would, unless it is told to") {
  CHECK(settingsOf({{"NCCL_IB_TIMEOUT", "22"}}).peerTimeout.count() == 300);
  CHECK(settingsOf({{"NCCL_IB_TIMEOUT", "24"}}).peerTimeout.count() == 550);
  CHECK(settingsOf({{"NCCL_IB_TIMEOUT", "24"}, {"NCCL_BRAID_PEER_TIMEOUT", "9"}}).peerTimeout.count() == 9);
}

TEST_CASE("with no variables, the interfaces that lead out are chosen") {
  const Interface docker = nic("docker0", "bridge", "172.17.0.1/16");
  CHECK(chosen({kLoopback, nic("eth0", "veth", "fe80::1/64 10.1.2.3/32", true)}) == "eth0 10.1.2.3");
  CHECK(chosen({kLoopback, nic("eth0", "veth", "10.1.2.3/24")}) == "eth0 10.1.2.3");
  CHECK(chosen({kLoopback, nic("eth0", "veth", "10.1.2.3/32", true),
                nic("net1", "macvlan", "10.9.0.1/24")}) == "eth0 10.1.2.3 net1 10.9.0.1");
  CHECK(chosen({kLoopback, docker, nic("cni0", "bridge", "10.244.0.1/24"),
                nic("flannel.1", "vxlan", "10.244.0.0/32", true), nic("kube-ipvs0", "dummy", "10.96.0.1/32"),
                nic("cilium_host", "veth", "10.0.0.9/32", true), nic("usb0", "", "169.254.3.1/24"),
                nic("eth0", "", "fd00::5/64 192.168.0.5/24", true)}) == "eth0 192.168.0.5 fd00::5");
  CHECK(chosen({kLoopback, docker}) == "lo 127.0.0.1 ::1");
  CHECK(chosen({nic("eth0", "", "10.0.0.1/24", true), nic("ib0", "ipoib", "10.5.0.1/24")}) == "ib0 10.5.0.1");

  const Interface bridge = nic("br0", "bridge", "10.0.0.1/24");
  Interface uplink = nic("eno1", "", "");
  uplink.master = bridge.index;
  CHECK(chosen({kLoopback, docker, uplink, bridge}) == "br0 10.0.0.1");
}

TEST_CASE("a host with unnumbered NICs uses its dummy device's address, unbound") {
  const Interface dummy = nic("dummy0", "dummy", "10.0.0.1/24");
  CHECK(chosen({kLoopback, nic("eth0", "", "fe80::1/64", true), dummy}) == "dummy0 10.0.0.1");
  for (const std::string peer : {"10.0.0.2", "10.8.0.2"})
    CHECK(routes({dummy}, 0, {listenAddress(peer, true)}) == peer + ":100 from any interface");
}

TEST_CASE("interfaces are chosen by name, subnet and family") {
  Interface down = nic("eth2", "", "10.0.2.1/24");
  down.running = false;
  const std::vector all{kLoopback, nic("eth1", "", "10.0.0.1/24 fd00::1/64"),
                        nic("eth10", "", "10.0.1.1/24 10.7.0.1/24"), down, nic("link", "", "fe80::7/64")};
  const auto by = [&](const char* list) { return chosen(all, {{"NCCL_SOCKET_IFNAME", list}}); };
  CHECK(by("eth1") == "eth1 10.0.0.1 fd00::1 eth10 10.0.1.1 10.7.0.1");
  CHECK(by("=eth1") == "eth1 10.0.0.1 fd00::1");
  CHECK(by("^=eth1") == "eth10 10.0.1.1 10.7.0.1");
  CHECK(by("10.7.0.0/15, fd00::/8") == "eth1 fd00::1 eth10 10.7.0.1");
  CHECK(by("link") == "link fe80::7");
  CHECK(by("l") == by("eth"));
  CHECK_THAT(by("eth2"), Mentions("NCCL_SOCKET_IFNAME=eth2") && Mentions("eth2 (10.0.2.1/24, down)"));
  CHECK(chosen(all, {{"NCCL_SOCKET_IFNAME", "lo"}, {"NCCL_BRAID_IFNAME", "10.0.1.0/24"}}) ==
        "eth10 10.0.1.1");
  CHECK(chosen(all, {{"NCCL_SOCKET_FAMILY", "AF_INET6"}}) == "eth1 fd00::1");
  CHECK(chosen(all, {{"NCCL_COMM_ID", "10.7.0.9:2345"}}) == "eth10 10.7.0.1 10.0.1.1");
}

TEST_CASE("a link-local interface is used if it is named, or if there is no better") {
  const Interface cable = nic("cable0", "", "169.254.10.1/16 fe80::1/64");
  const Interface management = nic("mgmt0", "", "fe80::2/64 192.168.1.1/24");
  CHECK(chosen({kLoopback, cable}) == "cable0 169.254.10.1");
  CHECK(chosen({kLoopback, cable}, {{"NCCL_SOCKET_IFNAME", "^lo,docker"}}) == "cable0 169.254.10.1");
  CHECK(chosen({kLoopback, cable, management}) == "mgmt0 192.168.1.1");
  CHECK(chosen({cable, management}, {{"NCCL_SOCKET_IFNAME", "cable,mgmt"}}) ==
        "cable0 169.254.10.1 mgmt0 192.168.1.1");
  CHECK(chosen({nic("cable0", "", "fe80::1/64"), management}, {{"NCCL_SOCKET_IFNAME", "=cable0,mgmt0"}}) ==
        "cable0 fe80::1 mgmt0 192.168.1.1 fe80::2");
}

TEST_CASE("of a peer's addresses, one in a shared subnet is tried first, and a link-local one last") {
  const std::vector one{nic("eth0", "", "10.0.0.1/24 10.5.0.1/24 fe80::1/64")};
  CHECK(routes(one, 0,
               {listenAddress("10.9.0.2", true), listenAddress("10.5.0.2", true),
                listenAddress("fe80::2", true)}) ==
        "10.5.0.2:200 from eth0; 10.9.0.2:200 from eth0; 10.9.0.2:100 from any interface; "
        "10.5.0.2:100 from any interface; [fe80::2]:200 from eth0");
}

TEST_CASE("routes pair NICs by subnet, then by choice, and end unbound") {
  const std::vector two{nic("eth0", "", "10.0.0.1/24"), nic("eth1", "", "10.0.1.1/24")};
  CHECK(routes(two, 0, {listenAddress("10.0.1.2", true)}) ==
        "10.0.1.2:200 from eth1; 10.0.1.2:100 from any interface");
  CHECK(routes(two, 1, {listenAddress("10.8.0.2", true)}) ==
        "10.8.0.2:200 from eth1; 10.8.0.2:100 from any interface");
  CHECK_THAT(routes(two, 0, {listenAddress("10.8.0.2", true), listenAddress("10.0.0.2", false)}),
             Mentions("10.8.0.2:200 from eth0; 10.8.0.2:100 from any interface; 10.0.0.2:200 from eth0"));
  CHECK(routes(two, 0, {listenAddress("10.0.1.1", true), listenAddress("10.0.0.1", false)}) ==
        "10.0.1.1:100 from any interface");
  CHECK(routes(two, 0, {listenAddress("fd00::2", true)}) == "[fd00::2]:100 from any interface");
}

TEST_CASE("workers follow link speed and cores, unless stock's variables say otherwise") {
  using socket::planStreams;
  using Plan = socket::StreamPlan;
  CHECK(planStreams({}, 100'000, 2) == Plan{0, 0});
  CHECK(planStreams({}, 1'000, 128) == Plan{0, 0});
  CHECK(planStreams({}, 25'000, 128) == Plan{4, 4});
  CHECK(planStreams({}, 0, 12) == Plan{3, 3});
  CHECK(planStreams({}, 400'000, 128) == Plan{8, 8});
  CHECK(planStreams({.socketThreads = 0}, 100'000, 128) == Plan{0, 0});
  CHECK(planStreams({.socketThreads = 2, .socketsPerThread = 8}, 1'000, 2) == Plan{2, 16});
  CHECK(planStreams({.socketThreads = 16, .socketsPerThread = 16}, 1'000, 2) == Plan{16, 64});
}

TEST_CASE("the tightest cgroup quota counts, in both versions") {
  const test::ScratchFolder root;
  CHECK(!cgroupCores(root.path()));
  root.write("proc/self/cgroup", "0::/pods/job");
  root.write("sys/fs/cgroup/pods/job/cpu.max", "max 100000");
  CHECK(!cgroupCores(root.path()));
  root.write("sys/fs/cgroup/pods/cpu.max", "650000 100000");
  CHECK(cgroupCores(root.path()) == 6);
  root.write("proc/self/cgroup", "3:cpuset:/\n2:cpu,cpuacct:/docker/abc");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000");
  CHECK(cgroupCores(root.path()) == 1);
}

TEST_CASE("the ranks of a host divide its cores") {
  CHECK(parseCoreList("0-2,8\n") == std::vector{0, 1, 2, 8});
  const test::ScratchFolder root;
  root.write("sys/devices/system/cpu/online", "0-127");
  root.write("sys/fs/cgroup/cpuset.cpus.effective", "0-7");
  setenv("LOCAL_WORLD_SIZE", "8", 1);
  CHECK(coresOfThisRank(root.path()) == 1);
  unsetenv("LOCAL_WORLD_SIZE");
  CHECK(coresOfThisRank(root.path()) == std::min(8, usableCores()));
}

TEST_CASE("a worker runs on the process's cores that are near its NIC") {
  cpu_set_t all;
  REQUIRE(sched_getaffinity(0, sizeof all, &all) == 0);
  const int core = sched_getcpu();
  const test::ScratchFolder nic;
  const auto coresNear = [&](const std::string& list) {
    nic.write("local_cpulist", list);
    cpu_set_t own;
    std::thread([&] {
      runNear(nic.path());
      sched_getaffinity(0, sizeof own, &own);
    }).join();
    return CPU_COUNT(&own);
  };
  CHECK(coresNear(std::to_string(core)) == 1);
  CHECK(coresNear("8000-8001") == CPU_COUNT(&all));
}

TEST_CASE("a virtio NIC's PCI path is that of its parent") {
  const test::ScratchFolder root;
  root.write("pci0000:00/0000:00:05.0/virtio2/vendor", "0x1af4");
  CHECK(pciPathOf(root.path() / "pci0000:00/0000:00:05.0/virtio2").ends_with("/pci0000:00/0000:00:05.0"));
  CHECK(pciPathOf(root.path() / "pci0000:00").empty());
  CHECK(pciPathOf(root.path() / "missing").empty());
}

}  // namespace braid
