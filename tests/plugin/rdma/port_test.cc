// Ports and queue pairs that change, fail or cannot be reached.
#include <chrono>

#include "tests/fixtures/support/scratch_folder.h"
#include "tests/plugin/rdma/stand_in.h"

namespace braid::test {
namespace {

void breakQueuePairs() { standInCall<void()>("strict_verbs_break_queue_pairs")(); }

}  // namespace

ISOLATED_TEST("what the sender saw confirmed arrives, though the receiver polls only after a fault",
              "[faults]") {
  forEach({"roce", "erdma-compat", "erdma-standard"}, [](const std::string& device) {
    useDevice(device);
    const Net net;
    Link link(net);
    for (uint32_t turn = 1; turn < 4; ++turn) {
      link.pass(kLarge);
      usleep(150'000);  // a port that keeps failing at once would be left
      const Piece from = link.sender.allocate(kLarge).fill(turn);
      const Piece into = link.receiver.allocate(kLarge);
      void* receive = link.receiver.receive(into);
      link.sender.finish(link.sender.send(from));
      from.fill(0);
      breakQueuePairs();
      EXPECT(link.receiver.finish(receive) == kLarge && into.holds(turn));
    }
    link.pass(kLarge);
    link.sender.close();
    EXPECT(logged("reports \"local work queue catastrophic error\"") && logged("resumed receiving"));
  });
}

ISOLATED_TEST("a queue pair that cannot be stopped is not replaced", "[plain][faults]") {
  useDevice("roce", {{"STRICT_VERBS_FAULT", "no-stop"}, {"STRICT_VERBS_COUNT", "2"}});
  Child peer([](const Channel& parent) {
    const Net net;
    Sender sender(net, connectThrough(net, parent));
    sender.finish(sender.send(sender.allocate(kLarge)));
    const Piece last = sender.allocate(kLarge);
    parent.hear();
    usleep(10'000);  // for the grant to land
    breakQueuePairs();
    EXPECT(sender.errorOf(sender.send(last)) == Result::kRemoteError);
  });
  const Net net;
  Receiver receiver(net, acceptThrough(net, peer));
  receiver.finish(receiver.receive(receiver.allocate(kLarge)));
  // The sender's fault does not show on this queue pair, as it posts nothing more.
  void* never = receiver.receive(receiver.allocate(kLarge));
  peer.tell();
  const Result result = receiver.errorOf(never);
  EXPECT(result == Result::kSystemError &&
         logged("data could still land from a lane that has failed on mlx5_0"));
  peer.join();
}

ISOLATED_TEST("a GID that has moved is looked up again", "[faults]") {
  const ScratchFolder sysfs;
  useDevice("roce", {{"STRICT_VERBS_SYSFS", sysfs.path()}, {"NCCL_BRAID_TRANSPORT", "ib"}});
  const Net net;
  Link link(net);
  link.pass(kLarge);
  EXPECT(counter("sgid_index") == 4);
  standInCall<void(int, int)>("strict_verbs_move_gid")(0, 9);
  breakQueuePairs();
  link.pass(kLarge);
  EXPECT(counter("sgid_index") == 9);
  link.sender.close();
}

ISOLATED_TEST("a neighbour that never answers holds no call up, is named, and is tried once for each peer",
              "") {
  using namespace std::chrono_literals;
  useDevice("roce", {{"STRICT_VERBS_FAULT", "no-neighbour"},
                     {"STRICT_VERBS_COUNT", "2"},
                     {"NCCL_BRAID_BOND", "0"},
                     {"NCCL_IB_TIMEOUT", "18"},
                     {"NCCL_IB_RETRY_CNT", "5"}});
  const Net net;
  Listener listener = net.listen();
  void* sending = nullptr;
  void* receiving = nullptr;
  // The stand-in takes a whole second for each try.
  size_t slowCalls = 0;
  await([&] {
    const auto start = std::chrono::steady_clock::now();
    if (sending == nullptr)
      EXPECT(net->connect(net.context(), 0, listener.handle.data(), &sending, nullptr) == Result::kSuccess);
    if (receiving == nullptr) EXPECT(net->accept(listener.comm, &receiving, nullptr) == Result::kSuccess);
    slowCalls += std::chrono::steady_clock::now() - start >= 1s ? 1 : 0;
    return sending != nullptr && receiving != nullptr;
  });
  Sender sender(net, sending);
  const Receiver receiver(net, receiving);
  EXPECT(slowCalls < 2 && logged("still connecting mlx5_0 to") && logged("Check NCCL_IB_GID_INDEX"));
  Link second(net);
  second.pass(kLarge);
  second.sender.close();
  EXPECT(timesLogged("still connecting") == 1 && logged("going on without mlx5_0, over mlx5_1") &&
         warningsSinceStart() == 2);
}

ISOLATED_TEST("both ends use the options that they have in common, unless ECE is off", "") {
  forEach({"1", "0"}, [](const std::string& enabled) {
    useDevice("roce", {{"NCCL_IB_ECE_ENABLE", enabled}});
    const uint64_t expected = enabled == "1" ? 0b010 : 0;
    Child peer([&](const Channel& parent) {
      setenv("STRICT_VERBS_ECE", "6", 1);
      const Net net;
      Receiver receiver(net, acceptThrough(net, parent));
      EXPECT(receiver.finish(receiver.receive(receiver.allocate(kLarge))) == kLarge &&
             counter("ece") == expected);
    });
    setenv("STRICT_VERBS_ECE", "3", 1);
    const Net net;
    Sender sender(net, connectThrough(net, peer));
    sender.finish(sender.send(sender.allocate(kLarge)));
    EXPECT(counter("ece") == expected);
    sender.close();
    peer.join();
  });
}

ISOLATED_TEST("a bonded port has the speed of both links, and its senders take them in turn", "") {
  useDevice("roce", {{"STRICT_VERBS_LAG_PORTS", "2"}});
  EXPECT(dlopen("libstrict_mlx5.so", RTLD_NOW) != nullptr);
  const Net net;
  EXPECT(propertiesOf(net).speed == 400'000);
  std::array links{Link(net), Link(net), Link(net), Link(net)};
  EXPECT(counter("on_lag_port_1") == 2 && counter("on_lag_port_2") == 2);
  links[1].pass(kLarge);
  links[1].sender.close();
}

}  // namespace braid::test
