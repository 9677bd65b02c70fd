// makeVDevice, called in the order in which each NCCL release calls it.
#include <dlfcn.h>

#include <thread>

#include "plugin/abi/collnet_tables.h"
#include "tests/fixtures/support/comm.h"
#include "tests/fixtures/support/isolated.h"
#include "tests/fixtures/support/namespaces.h"

namespace braid::test {
namespace {

using Groups = std::vector<std::vector<int>>;

void becomeHostWithThreeNics() {
  becomeHost();
  shell(
      "for i in 0 1 2; do ip link add eth$i up type veth peer name far$i; ip link set far$i up;"
      "ip addr add 10.0.$i.1/24 dev eth$i; done;"
      "for i in 0 1 2; do until ip link show eth$i | grep -q 'state UP'; do sleep 0.02; done; done");
  setenv("NCCL_BRAID_IFNAME", "eth", 1);
  setenv("NCCL_BRAID_BOND", "0", 1);
  setenv("NCCL_COLLNET_ENABLE", "1", 1);
}

template <class Table>
const Table& collNetTable(int version) {
  const void* table = dlsym(openPlugin(), ("ncclCollNetPlugin_v" + std::to_string(version)).c_str());
  EXPECT(table != nullptr);
  return *static_cast<const Table*>(table);
}

void initialise(const auto& table) {
  void* context = nullptr;
  nccl::CommConfig config{-1};
  if constexpr (requires { table.init(logger); }) {
    EXPECT(table.init(logger) == Result::kSuccess);
  } else if constexpr (requires { table.init(logger, nullptr); }) {
    EXPECT(table.init(logger, nullptr) == Result::kSuccess);
  } else if constexpr (requires { table.init(&context, 1, logger); }) {
    EXPECT(table.init(&context, 1, logger) == Result::kSuccess);
  } else {
    EXPECT(table.init(&context, 1, &config, logger, nullptr) == Result::kSuccess);
  }
}

int countOf(const auto& table) {
  int count = -1;
  EXPECT(table.devices(&count) == Result::kSuccess);
  return count;
}

template <class Properties>
Properties describe(Result (*getProperties)(int, Properties*), int device) {
  Properties properties{};
  EXPECT(getProperties(device, &properties) == Result::kSuccess);
  return properties;
}

std::vector<int> partsOf(const auto& table, int device) {
  const auto parts = describe(table.getProperties, device).vProps;
  return {parts.devs, parts.devs + parts.ndevs};
}

// The new device, or -1.
template <class Parts>
int fuse(Result (*makeVDevice)(int*, Parts*), const std::vector<int>& group) {
  Parts parts{static_cast<int>(group.size())};
  std::ranges::copy(group, parts.devs);
  int device = -1;
  return makeVDevice(&device, &parts) == Result::kSuccess ? device : -1;
}

// NCCL ignores the index that it is given. It takes the devices beyond the physical ones for its fusions.
void importTopology(const auto& table, const Groups& groups) {
  for (int device = 0; device < 3; ++device) EXPECT(partsOf(table, device) == std::vector{device});
  for (const auto& group : groups) EXPECT(fuse(table.makeVDevice, group) >= 3);
  Groups found;
  for (int device = 3, count = countOf(table); device < count; ++device)
    found.push_back(partsOf(table, device));
  EXPECT(found == groups);
}

void loadAndCount(const auto& net, const auto& collNet) {
  initialise(net);
  EXPECT(countOf(net) == 3);
  initialise(collNet);
  EXPECT(countOf(collNet) == 3);
}

// Up to 2.27 each table is counted once more just before its fusions, CollNet's first.
void startOldRelease(const auto& net, const auto& collNet, const Groups& groups) {
  loadAndCount(net, collNet);
  EXPECT(countOf(collNet) == 3);
  importTopology(collNet, groups);
  EXPECT(countOf(net) == 3);
  importTopology(net, groups);
}

void startNewRelease(const auto& net, const auto& collNet) {
  loadAndCount(net, collNet);
  importTopology(collNet, {{0, 2}});
  importTopology(net, {{0, 2}});
}

// 2.29.7 counts to find out whether NICs are fused, and 2.30 to compare the ranks.
void expectFusionInEveryCommunicator(const auto& net, const auto& collNet) {
  startNewRelease(net, collNet);
  initialise(net);
  initialise(collNet);
  EXPECT(partsOf(collNet, 3) == std::vector{0, 2} && partsOf(net, 3) == std::vector{0, 2});
  EXPECT(countOf(net) == 4 && countOf(collNet) == 4);
  startNewRelease(net, collNet);  // after the last communicator has gone
}

}  // namespace

ISOLATED_TEST("NCCL 2.24 and 2.25 fuse groups of one too", "[fusion]") {
  becomeHostWithThreeNics();
  const auto& net = netTable<nccl::NetV9>(9);
  startOldRelease(net, collNetTable<nccl::CollNetV9>(9), {{0, 2}, {1}});
  const auto alone = describe(net.getProperties, 4);
  EXPECT(alone.name == std::string("eth1") && alone.speed == describe(net.getProperties, 1).speed);
  EXPECT(!logged("WARN"));
}

ISOLATED_TEST("NCCL 2.26 and 2.27 keep their fusions over a reload", "[fusion]") {
  becomeHostWithThreeNics();
  const auto& net = netTable<nccl::NetV10>(10);
  const auto& collNet = collNetTable<nccl::CollNetV10>(10);
  startOldRelease(net, collNet, {{0, 1, 2}});
  loadAndCount(net, collNet);
  EXPECT(partsOf(net, 3) == std::vector{0, 1, 2} && partsOf(collNet, 3) == std::vector{0, 1, 2});
}

ISOLATED_TEST("NCCL 2.28.3 counts and fuses for each communicator, on any thread", "[fusion]") {
  becomeHostWithThreeNics();
  const auto& net = netTable<nccl::NetV11>(11);
  const auto& collNet = collNetTable<nccl::CollNetV11>(11);
  for (int communicator = 0; communicator < 3; ++communicator) startNewRelease(net, collNet);
  // Another communicator starts between this one's fusing and counting.
  EXPECT(fuse(net.makeVDevice, {0, 2}) == 3);
  std::thread([&] { loadAndCount(net, collNet); }).join();
  EXPECT(countOf(net) == 4);
}

ISOLATED_TEST("NCCL 2.28.7 to 2.29 see the fusion in every communicator", "[fusion]") {
  becomeHostWithThreeNics();
  expectFusionInEveryCommunicator(netTable<nccl::NetV11>(11), collNetTable<nccl::CollNetV11>(11));
}

ISOLATED_TEST("NCCL 2.30 sees the fusion in every communicator", "[fusion]") {
  becomeHostWithThreeNics();
  expectFusionInEveryCommunicator(netTable<nccl::NetV12>(12), collNetTable<nccl::CollNetV12>(12));
}

ISOLATED_TEST("a fusion off the PCI bus has its first part's name, and the summed speed", "[fusion]") {
  becomeHostWithThreeNics();
  const Net net;
  const auto fused = describe(net->getProperties, fuse(net->makeVDevice, {1, 2}));
  EXPECT(fused.name == std::string("eth1") && fused.speed == 2 * describe(net->getProperties, 1).speed);
}

ISOLATED_TEST("only distinct physical devices are fused", "[fusion]") {
  becomeHostWithThreeNics();
  const Net net;
  EXPECT(fuse(net->makeVDevice, {0, 1}) == 3);
  for (const auto& group : Groups{{}, {0, 0}, {-1}, {2, 3}}) EXPECT(fuse(net->makeVDevice, group) == -1);
  EXPECT(logged("cannot fuse device 3: it is not physical") && countOf(netTable<nccl::NetV12>(12)) == 4);
}

ISOLATED_TEST("a plugin that cannot start lets NCCL 2.24 fuse its placeholder", "[fusion]") {
  setenv("NCCL_BRAID_BOND", "both", 1);
  const auto& net = netTable<nccl::NetV9>(9);
  initialise(net);
  EXPECT(fuse(net.makeVDevice, {0}) == 0 && countOf(net) == 1 && logged("NCCL_BRAID_BOND=both"));
}

ISOLATED_TEST("one connection on a fused device uses both NICs", "[fusion]") {
  static constexpr size_t kBytes = 1 << 20;
  setenv("NCCL_BRAID_BOND", "0", 1);
  SecondHost peer(2, "ip addr add 10.0.0.1/24 dev eth0; ip addr add 10.0.1.1/24 dev eth1",
                  "ip addr add 10.0.0.2/24 dev eth0; ip addr add 10.0.1.2/24 dev eth1",
                  [](const Channel& parent) {
                    const Net net;
                    Receiver receiver(net, acceptThrough(net, parent, fuse(net->makeVDevice, {0, 1})));
                    const Piece into = receiver.allocate(kBytes);
                    for (uint32_t seed = 1; parent.hear() == "more"; ++seed)
                      EXPECT(receiver.finish(receiver.receive(into)) == kBytes && into.holds(seed));
                  });
  const Net net;
  Sender sender(net, connectThrough(net, *peer, fuse(net->makeVDevice, {0, 1})));
  const Piece from = sender.allocate(kBytes);
  uint32_t seed = 0;
  await([&] {
    peer->tell("more");
    sender.finish(sender.send(from.fill(++seed)));
    return std::min(bytesThrough("eth0", true), bytesThrough("eth1", true)) > 4 * kBytes;
  });
  sender.close();
  peer->tell("enough");
  peer->join();
  EXPECT(logged("connections on eth0+eth1 are striped") && !logged("WARN"));
}

}  // namespace braid::test
