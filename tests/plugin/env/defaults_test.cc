// What the env plugin sets on made-up hosts.
#include "plugin/env/defaults.h"

#include "plugin/env/bootstrap_interface.h"
#include "tests/fixtures/support/isolated.h"
#include "tests/plugin/tuner/made_up_sysfs.h"

namespace braid::env {
namespace {

// Each is "NAME KIND ADDRESS", with "-" for hardware.
std::string listFor(const std::vector<std::string>& interfaces, const Environment& environment = {}) {
  std::vector<Interface> all{{.name = "lo", .index = 1, .running = true, .loopback = true}};
  all[0].addresses = {Subnet::parse("127.0.0.1/8").value()};
  for (const std::string& text : interfaces) {
    const std::vector<std::string> words = split(text, ' ');
    all.push_back({.name = words[0],
                   .index = static_cast<unsigned>(all.size() + 1),
                   .kind = words[1] == "-" ? "" : words[1],
                   .running = true,
                   .addresses = {Subnet::parse(words[2]).value()}});
  }
  return fixForBootstrap(all, environment).value_or(BootstrapFix()).list;
}

std::string textOf(const std::vector<Default>& defaults) {
  std::vector<std::string> words;
  words.reserve(defaults.size());
  for (const Default& each : defaults) words.push_back(each.name + "=" + each.value);
  return join(words, " ");
}

constexpr const char* kBridge = "br-app bridge 172.18.0.1/16";
constexpr const char* kEth0 = "eth0 - 10.0.0.1/24";
constexpr const char* kEth1 = "eth1 - 10.0.1.1/24";

TEST_CASE("the bootstrap is led past a dead end, to all of Braid's NICs") {
  CHECK(listFor({kBridge, kEth0, kEth1}) == "=eth0,eth1");
  CHECK(listFor({"usb0 - 169.254.3.1/24", kEth0}) == "=eth0");
  CHECK(listFor({"kube-ipvs0 dummy 10.96.0.1/32", kEth0}) == "=eth0");
  CHECK(listFor({kEth0, "ib0 ipoib fe80::1/64"}) == "=eth0");
  CHECK(listFor({"eth0 - fd00::1/64", kBridge}) == "=eth0");
  CHECK(listFor({kBridge, kEth0, kEth1}, {{"NCCL_BRAID_IFNAME", "10.0.1.0/24"}}) == "=eth1");
  CHECK(listFor({kBridge, kEth0}, {{"NCCL_SOCKET_IFNAME", ""}}) == "=eth0");
}

TEST_CASE("a bootstrap that works, or that the user has placed, stays where it is") {
  CHECK(listFor({kEth0, kBridge}).empty());
  CHECK(listFor({"docker0 bridge 172.17.0.1/16", kEth0}).empty());
  CHECK(listFor({"eth1 - fe80::1/64", kEth0}).empty());
  CHECK(listFor({kBridge}).empty());
  CHECK(listFor({kBridge, "eth0 - fd00::1/64"}, {{"NCCL_SOCKET_FAMILY", "AF_INET6"}}).empty());
  CHECK(listFor({kEth0, kEth1}, {{"NCCL_BRAID_IFNAME", "eth1"}}).empty());
  CHECK(listFor({kBridge, kEth0}, {{"NCCL_BRAID_IFNAME", "br-app"}}).empty());
  CHECK(listFor({kBridge, kEth0}, {{"NCCL_SOCKET_IFNAME", "^lo"}}).empty());
  CHECK(listFor({kBridge, kEth0}, {{"NCCL_COMM_ID", "node0:1234"}}).empty());
}

TEST_CASE("GPU-direct is widened only on the type that gains from it") {
  test::MadeUpSysfs sysfs;
  const auto setWith = [&](Environment environment) {
    environment["NCCL_SOCKET_IFNAME"] = "lo";
    return textOf(defaultsForHost(environment, sysfs.path()));
  };
  CHECK(setWith({}).empty());
  CHECK(setWith({{"NCCL_BRAID_INSTANCE", "ebmgn9gc.64xlarge"}}) == "NCCL_NET_GDR_LEVEL=SYS");

  sysfs.setAlibabaDmi();
  sysfs.setCpus(256);
  sysfs.addGpus(8, 0x2bb3);
  sysfs.addErdma(2);
  CHECK(setWith({}) == "NCCL_NET_GDR_LEVEL=SYS");
  CHECK(setWith({{"NCCL_NET_GDR_LEVEL", "PXB"}}).empty());
  CHECK(setWith({{"NCCL_BRAID_INSTANCE", "ecs.ebmgn7ex.32xlarge"}}).empty());
  CHECK(setWith({{"NCCL_BRAID_INSTANCE", "no such type"}}).empty());
}

TEST_CASE("another network is the user's choice, and an empty value is none") {
  CHECK(otherNetworkIn({{"NCCL_NET_PLUGIN", "none"}}) == "NCCL_NET_PLUGIN=none");
  CHECK(otherNetworkIn({{"NCCL_NET_PLUGIN", "braid"}, {"NCCL_NET", "IB"}}) == "NCCL_NET=IB");
  CHECK(!otherNetworkIn({{"NCCL_NET_PLUGIN", "/opt/libnccl-net-braid.so"}, {"NCCL_NET", "BRAID"}}));
  CHECK(!otherNetworkIn({{"NCCL_NET_PLUGIN", ""}}));
}

ISOLATED_TEST("Braid reads the defaults as NCCL does, and the environment stays as it is", "[env]") {
  setenv("NCCL_A", "own", 1);
  setenv("NCCL_B", "", 1);
  setenv("NCCL_D", "", 1);
  setDefaultVariables({{"NCCL_A", "a"}, {"NCCL_B", "b"}, {"NCCL_C", "c"}});
  const Environment seen = processEnvironment();
  for (const auto& [name, value] :
       Environment{{"NCCL_A", "own"}, {"NCCL_B", "b"}, {"NCCL_C", "c"}, {"NCCL_D", ""}})
    EXPECT(seen.at(name) == value && lookUpVariable(name.c_str()) == value);
  EXPECT(lookUpVariable("NCCL_E") == nullptr && std::getenv("NCCL_C") == nullptr);
}

}  // namespace
}  // namespace braid::env
