// Finding RDMA devices, agreeing on a transport, and what is said when either goes wrong.
#include <sys/resource.h>

#include <atomic>

#include "tests/fixtures/support/scratch_folder.h"
#include "tests/plugin/rdma/stand_in.h"

static std::atomic<rlim_t> pretendedMemlock{0};

// Takes the place of libc's for the plugin and the stand-in: a test may not be allowed to raise the real
// limit.
extern "C" int getrlimit(__rlimit_resource_t resource, rlimit* limit) noexcept {
  const int result = prlimit(0, static_cast<__rlimit_resource>(resource), nullptr, limit);
  if (resource == RLIMIT_MEMLOCK && pretendedMemlock != 0) limit->rlim_cur = pretendedMemlock;
  return result;
}

namespace braid::test {
namespace {

Result listenResult(const Net& net) {
  Listener listener;
  return net->listen(net.context(), 0, listener.handle.data(), &listener.comm);
}

Result acceptError(const Net& net, const Listener& listener) {
  Result result{};
  void* comm = nullptr;
  await([&] {
    return (result = net->accept(listener.comm, &comm, nullptr)) != Result::kSuccess || comm != nullptr;
  });
  return result;
}

// A named transport fails with these words. `auto` warns with them, and then works over TCP.
void expectUnusable(const std::string& transport, const std::vector<std::string>& words) {
  forEach({transport, std::string("auto")}, [&](const std::string& choice) {
    setenv("NCCL_BRAID_TRANSPORT", choice.c_str(), 1);
    setenv("BRAID_TEST_TRANSPORT", "socket", 1);
    const Net net;
    const std::string log = pluginLog();
    const std::string warning =
        log.substr(log.find("WARN"), log.find('\n', log.find("WARN")) - log.find("WARN"));
    for (const std::string& word : words)
      expect(warning.find(word) != std::string::npos, word.c_str(), __FILE__, __LINE__);
    if (choice != "auto") return EXPECT(listenResult(net) != Result::kSuccess);
    Link link(net);
    link.pass(kSmall);
    link.sender.close();
  });
}

struct Side {
  std::string device;
  std::map<std::string, std::string> settings;
};

// Both ends fail, and each names the cause.
void expectNoAgreement(const Side& sending, const Side& receiving, const std::string& cause) {
  Child receiver([&](const Channel& parent) {
    useDevice(receiving.device, receiving.settings);
    const Net net;
    const Listener listener = net.listen();
    parent.tell(listener.handleText());
    EXPECT(acceptError(net, listener) != Result::kSuccess && logged(cause));
    parent.hear();
  });
  useDevice(sending.device, sending.settings);
  EXPECT(Net().connectError(handleFrom(receiver.hear())) == Result::kInvalidUsage && logged(cause));
  receiver.tell();
  receiver.join();
}

}  // namespace

ISOLATED_TEST("auto takes each kind of device, with its own GID, PCI path and one context", "") {
  const std::map<std::string, std::string> kSummaries{
      {"ib", "transport ib, NICs mlx5_0 (IB, LID "},
      {"roce", "mlx5_1 (RoCE, GID 5 127.0.0.1, "},
      {"erdma-compat", "erdma_1 (compat, GID 3 127.0.0.1 on lo, 100000 Mb/s"},
      {"erdma-roce", "erdma_0 (RoCE, GID 4 127.0.0.1 on lo"},
      {"erdma-standard", "transport erdma, NICs erdma_0 (iWARP, 127.0.0.1 on lo"}};
  forEach({"ib", "roce", "erdma-compat", "erdma-roce", "erdma-standard"}, [&](const std::string& device) {
    useDevice(device, {{"STRICT_VERBS_COUNT", "2"}, {"STRICT_VERBS_MTU", "8500"}, {"NCCL_BRAID_BOND", "0"}});
    const Net net;
    const Net second;
    const Listener listener = net.listen(device == "erdma-standard" ? 0 : 1);
    Link link(net, listener);
    link.pass(kLarge);
    link.sender.close();
    EXPECT(logged(kSummaries.at(device)) && !logged("WARN"));
    EXPECT(std::string(propertiesOf(net, 1).pciPath).ends_with("/0000:00:11.0"));
    EXPECT(counter("open_contexts") == 2);
  });
}

ISOLATED_TEST("an adapter whose GPU-direct is withheld does not go by stock's name for it", "") {
  forEach({"NCCL_DEBUG", "NCCL_COLLNET_ENABLE", "NCCL_GRAPH_FILE"}, [](const std::string& variable) {
    useDevice("ib", {{"STRICT_VERBS_GPU", "peermem"}, {"STRICT_VERBS_COUNT", "1"}, {variable, "1"}});
    if (variable == "NCCL_GRAPH_FILE") setenv("NCCL_COLLNET_ENABLE", "1", 1);
    EXPECT(propertiesOf(Net(), 0).name ==
           std::string(variable == "NCCL_COLLNET_ENABLE" ? "mlx5_0-host" : "mlx5_0"));
  });
}

ISOLATED_TEST("adapters are listed one for one, with the rails and planes of NCCL_IB_HCA", "") {
  useDevice("roce", {{"STRICT_VERBS_COUNT", "4"}, {"NCCL_IB_HCA", "=mlx5_0::0:7,mlx5_1::0:9,mlx5_3:1:2"}});
  const Net net;
  int count = 0;
  EXPECT(net->devices(&count) == Result::kSuccess && count == 3);
  const auto isAt = [&](int device, const std::string& name, int rail, int plane) {
    const nccl::PropertiesV12 found = propertiesOf(net, device);
    return found.name == name && found.railId == rail && found.planeId == plane && found.latency == 0;
  };
  EXPECT(isAt(0, "mlx5_0", 0, 7) && isAt(1, "mlx5_1", 0, 9) && isAt(2, "mlx5_3", 2, -1));
  decltype(nccl::PropertiesV12::vProps) parts{2, {0, 1}};
  int fused = 0;
  EXPECT(net->makeVDevice(&fused, &parts) == Result::kSuccess && isAt(fused, "mlx5_0+mlx5_1", 0, 0x4006));
}

ISOLATED_TEST("a queue pair that cannot be destroyed is stopped, so that nothing lands after a close", "") {
  useDevice("erdma-compat", {{"STRICT_VERBS_MTU", "8500"}, {"STRICT_VERBS_FAULT", "no-destroy"}});
  const Net net;
  Link link(net);
  link.pass(kSmall);
  link.sender.close();
  link.receiver.close();
  await([] { return counter("live_qps") > 0 && counter("stopped_qps") == counter("live_qps"); });
}

ISOLATED_TEST("NCCL_IB_MERGE_NICS=0 leaves NCCL nothing to fuse with", "") {
  useDevice("ib", {{"STRICT_VERBS_COUNT", "2"}, {"NCCL_IB_MERGE_NICS", "0"}});
  EXPECT(Net()->makeVDevice == nullptr);
}

ISOLATED_TEST("stock's variables and the communicator's traffic class reach the queue pair", "") {
  forEach({true, false}, [](bool variables) {
    useDevice("roce", {{"STRICT_VERBS_COUNT", "3"}, {"NCCL_IB_HCA", "^=mlx5_0,mlx5_2:1"}});
    if (variables) {
      useDevice("roce", {{"NCCL_IB_SL", "5"},
                         {"NCCL_IB_TC", "136"},
                         {"NCCL_IB_TIMEOUT", "22"},
                         {"NCCL_IB_RETRY_CNT", "6"},
                         {"NCCL_IB_PCI_RELAXED_ORDERING", "0"},
                         {"NCCL_IB_QPS_PER_CONNECTION", "5"}});
    }
    const Net net(3);
    int devices = 0;
    EXPECT(net->devices(&devices) == Result::kSuccess && devices == 1 &&
           std::string(propertiesOf(net).name) == "mlx5_1");
    Link link(net);
    EXPECT(counter("sl") == (variables ? 5 : 3) && counter("traffic_class") == (variables ? 136 : 3));
    EXPECT(counter("timeout") == (variables ? 22 : 20) && counter("retry_cnt") == (variables ? 6 : 7));
    await([&] { return link.pass(kLarge), counter("live_qps") == (variables ? 10 : 2); });
    EXPECT((counter("relaxed_mrs") == 0) == variables);
    link.sender.close();
  });
}

ISOLATED_TEST("NCCL_IB_DISABLE=1 leaves TCP without a warning, and is an error beside a named RDMA transport",
              "") {
  useDevice("erdma-compat", {{"NCCL_IB_DISABLE", "1"}});
  forEach({"auto", "erdma"}, [](const std::string& choice) {
    setenv("NCCL_BRAID_TRANSPORT", choice.c_str(), 1);
    const Net net;
    EXPECT(choice == "auto"
               ? logged("transport socket, NICs") && !logged("WARN")
               : listenResult(net) == Result::kInvalidUsage && logged("NCCL_IB_DISABLE=1 turns RDMA off"));
  });
}

ISOLATED_TEST("a named transport never falls back, and ib keeps off eRDMA", "") {
  useDevice("erdma-compat", {{"NCCL_BRAID_TRANSPORT", "ib"}});
  EXPECT(listenResult(Net()) == Result::kInvalidUsage &&
         logged("erdma_0 is eRDMA, which needs NCCL_BRAID_TRANSPORT=erdma"));
}

ISOLATED_TEST("a port that is down is named", "") {
  useDevice("roce", {{"STRICT_VERBS_FAULT", "port-down"}});
  expectUnusable("ib", {"mlx5_0 port 1 is down"});
}

ISOLATED_TEST("an empty GID table is named", "") {
  useDevice("erdma-compat", {{"STRICT_VERBS_FAULT", "no-gid"}});
  expectUnusable("erdma", {"erdma_0 port 1", "no valid GID"});
}

ISOLATED_TEST("an empty GID that the user chose is named beside the valid ones", "") {
  useDevice("roce", {{"NCCL_IB_GID_INDEX", "7"}});
  expectUnusable("ib", {"GID 7, which NCCL_IB_GID_INDEX names, is empty", "4 (127.0.0.1, v2, lo)"});
}

ISOLATED_TEST("low memlock gives the limit, the need and the cures", "") {
  useDevice("erdma-standard", {{"STRICT_VERBS_MEMLOCK", "1"}});
  pretendedMemlock = 64 << 10;
  expectUnusable("erdma",
                 {"limited to 64 KiB", "needs 40960 KiB", "--ulimit memlock=-1", "LimitMEMLOCK", "Slurm"});
}

ISOLATED_TEST("memlock that runs out later fails a registration, and a connect on both ends", "") {
  useDevice("ib", {{"STRICT_VERBS_MEMLOCK", "1"}, {"NCCL_BRAID_TRANSPORT", "ib"}});
  pretendedMemlock = RLIM_INFINITY;
  const Net net;
  const Link link(net);
  const Listener listener = net.listen();
  pretendedMemlock = 64 << 10;
  std::vector<char> buffer(1 << 20);
  void* mhandle = nullptr;
  EXPECT(net->regMr(link.sender.get(), buffer.data(), buffer.size(), nccl::kPtrHost, &mhandle) ==
         Result::kSystemError);
  EXPECT(logged("limited to 64 KiB, and RDMA needs 102"));
  EXPECT(net.connectError(listener.handle) == Result::kSystemError);
  EXPECT(acceptError(net, listener) == Result::kRemoteError &&
         logged("the peer reports: mlx5_0 cannot create"));
}

ISOLATED_TEST("eRDMA on the PCI bus that verbs does not list is named", "") {
  const ScratchFolder sysfs;
  sysfs.write("bus/pci/devices/0000:00:0b.0/vendor", "0x1ded");
  sysfs.write("bus/pci/devices/0000:00:0b.0/device", "0x107f");
  useDevice("none", {{"STRICT_VERBS_SYSFS", sysfs.path()}});
  expectUnusable("erdma", {"PCI has eRDMA at 0000:00:0b.0", "Install the erdma provider"});
}

ISOLATED_TEST("an adapter that the kernel has and verbs does not list is named", "") {
  const ScratchFolder sysfs;
  sysfs.write("class/infiniband/mlx5_3/node_type", "1: CA");
  useDevice("none", {{"STRICT_VERBS_SYSFS", sysfs.path()}});
  expectUnusable("ib", {"the kernel has mlx5_3 but verbs does not", "/dev/infiniband"});
}

ISOLATED_TEST("an NCCL_IB_HCA that matches no device is named", "") {
  useDevice("erdma-compat", {{"NCCL_IB_HCA", "mlx5"}});
  expectUnusable("erdma", {"erdma_0 is left out by NCCL_IB_HCA, which matches no device"});
}

ISOLATED_TEST("eRDMA reports the instance's bandwidth where its GPUs tell it", "") {
  const ScratchFolder sysfs;
  for (int gpu = 0; gpu < 8; ++gpu) {
    sysfs.write("bus/pci/devices/0000:0" + std::to_string(gpu) + ":01.0/vendor", "0x10de");
    sysfs.write("bus/pci/devices/0000:0" + std::to_string(gpu) + ":01.0/device", "0x2bb3");
  }
  useDevice("erdma-compat", {{"STRICT_VERBS_SYSFS", sysfs.path()}, {"STRICT_VERBS_COUNT", "2"}});
  EXPECT(propertiesOf(Net()).speed == 180'000);  // bonded
}

ISOLATED_TEST("an RDMA path that does not work fails a named transport on both ends", "") {
  forEach({"unroutable", "wrong GID", "iWARP"}, [](const std::string& fault) {
    useDevice(fault == "iWARP" ? "erdma-standard" : "roce",
              {fault == "wrong GID" ? std::pair{"NCCL_IB_GID_INDEX", "0"}
                                    : std::pair{"STRICT_VERBS_FAULT", "unroutable"}});
    setenv("NCCL_BRAID_TRANSPORT", expectedTransport().c_str(), 1);
    const Net net;
    const Listener listener = net.listen();
    EXPECT(net.connectError(listener.handle) == Result::kRemoteError);
    EXPECT(logged("TCP reaches the peer but RDMA does not") &&
           logged(fault == "iWARP" ? "security group" : "its valid GIDs are "));
    EXPECT(acceptError(net, listener) == Result::kRemoteError);
  });
}

ISOLATED_TEST("an RDMA path that does not work leaves auto on TCP, with one warning", "") {
  useDevice("roce", {{"STRICT_VERBS_FAULT", "unroutable"}});
  const Net net;
  for (int i = 0; i < 2; ++i) {
    Link link(net);
    link.pass(kLarge);
    setenv("BRAID_TEST_TRANSPORT", "socket", 1);
    link.sender.close();
  }
  EXPECT(warningsSinceStart() == 1 && logged("going on without mlx5_0, over lo to 127.0.0.1") &&
         logged("TCP reaches the peer but RDMA does not"));
}

ISOLATED_TEST("hosts that chose differently agree on TCP, with a warning", "") {
  using Pair = std::pair<const char*, const char*>;
  forEach({Pair{"ib", "none"}, Pair{"none", "erdma-standard"}, Pair{"erdma-standard", "erdma-compat"}},
          [](const Pair& devices) {
            Child peer([&](const Channel& parent) {
              useDevice(devices.second);
              const Net net;
              Receiver receiver(net, acceptThrough(net, parent));
              const Piece into = receiver.allocate(kLarge);
              EXPECT(receiver.finish(receiver.receive(into)) == kLarge && into.holds(1));
              EXPECT(logged("chose different transports") == (std::string(devices.second) != "none"));
            });
            useDevice(devices.first, {{"BRAID_TEST_TRANSPORT", "socket"}});
            const Net net;
            Sender sender(net, connectThrough(net, peer));
            sender.finish(sender.send(sender.allocate(kLarge).fill(1)));
            void* mhandle = nullptr;
            EXPECT(net->regMr(sender.get(), &mhandle, 8, nccl::kPtrCuda, &mhandle) == Result::kInvalidUsage);
            EXPECT(logged("chose different transports") && logged("TCP cannot reach GPU memory"));
            sender.close();
            peer.join();
          });
}

ISOLATED_TEST("a sender that named its transport fails by name, with its peer", "[trap17]") {
  expectNoAgreement({"ib", {{"NCCL_BRAID_TRANSPORT", "ib"}}}, {"none"},
                    "the sender uses IB and the receiver TCP");
}

ISOLATED_TEST("a receiver that named its transport fails by name, with its peer", "[trap17]") {
  expectNoAgreement({"none"}, {"erdma-standard", {{"NCCL_BRAID_TRANSPORT", "erdma"}}},
                    "the sender uses TCP and the receiver iWARP");
}

ISOLATED_TEST("an unsafe MTU cannot send to a host that offers GPU memory", "") {
  expectNoAgreement({"erdma-compat", {{"NCCL_PROTO", "LL128"}}},
                    {"erdma-compat", {{"STRICT_VERBS_MTU", "8500"}, {"STRICT_VERBS_GPU", "peermem"}}},
                    "Give both hosts an MTU of 8500 or 1400");
}

}  // namespace braid::test
