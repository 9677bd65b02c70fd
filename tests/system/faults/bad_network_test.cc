// Stock NCCL's sockets and Braid run the same all-reduce on the same bad but living networks. Both must get
// it right, and Braid must not reconnect.
#include <arpa/inet.h>

#include <thread>

#include "tests/system/faults/all_reduce.h"
#include "tests/system/faults/scenarios.h"
#include "tests/system/nccl/try_command.h"

namespace braid::test {
namespace {

using std::this_thread::sleep_for;

constexpr int kMegabits = 8;

struct BadNetwork {
  const char* name;
  int cables;
  void (*strike)(const Testbed& bed, int cables);
  std::chrono::seconds lasts;
};

// A neighbour's burst, which each queue takes six seconds to send. That is time enough for Braid to find both
// silent. Before it has, it rightly moves to one that has emptied.
void fillQueues(const Testbed& bed, int cables) {
  for (int cable = 0; cable < cables; ++cable) bed.shape(cable, kMegabits, 20s);
  Child([&](const Channel&) {
    bed.enter(kNear);
    const std::array<char, 1400> bytes{};
    // One socket's buffer holds only a little of it.
    for (size_t sent = 0; sent < size_t{6} * kMegabits * 125'000; sent += 32 * bytes.size()) {
      for (int cable = 0; cable < cables; ++cable) {
        const sockaddr_in discard{AF_INET, htons(9), {htonl(10 << 24 | cable << 8 | 2)}};
        const int neighbour = socket(AF_INET, SOCK_DGRAM, 0);
        for (int packet = 0; packet < 32; ++packet)
          EXPECT(sendto(neighbour, bytes.data(), bytes.size(), 0, reinterpret_cast<const sockaddr*>(&discard),
                        sizeof discard) > 0);
        close(neighbour);
      }
    }
  }).join();
}

void losePackets(const Testbed& bed, int /*cables*/) {
  for (const int host : {kNear, kFar}) bed.filter(host, 0, "numgen inc mod 29 0", "drop");
}

constexpr BadNetwork kBadNetworks[] = {
    {"a sudden queue", 1, fillQueues, 9s},
    {"a sudden queue on both NICs", 2, fillQueues, 9s},
    {"loss", 1, losePackets, 6s},
    {"a pause", 1, [](const Testbed& bed, int) { bed.blackHole(0); }, 4s},
    {"a link that flaps", 1, [](const Testbed& bed, int) { bed.setLink(kFar, 0, false); }, 2s},
    {"a firewall that rejects", 1,
     [](const Testbed& bed, int) { bed.filter(kFar, 0, "meta l4proto tcp", "reject"); }, 4s},
};

struct Outcome {
  int status;
  std::string wrongElements;

  bool operator==(const Outcome&) const = default;
};

Outcome allReduceThrough(const Testbed& bed, const BadNetwork& network, const std::string& net) {
  const ScratchFolder logs;
  for (int cable = 0; cable < network.cables; ++cable) bed.shape(cable, kMegabits);
  std::vector<std::string> words = allReduceOn(bed, "1M", 40, {"--net", net, "--logs", logs.path()});
  for (std::string& word : words) {
    if (word.starts_with("--launcher")) word += " NCCL_SOCKET_IFNAME=eth";
  }
  RunningCommand command(words);
  bed.awaitDataOn(0);
  network.strike(bed, network.cables);
  sleep_for(network.lasts);
  EXPECT(rowsOf(command.outSoFar()).empty());
  for (int cable = 0; cable < network.cables; ++cable) {
    bed.repair(cable);
    bed.setLink(kFar, cable, true);
    bed.shape(cable, 200, 20s);
  }
  const CommandResult result = command.finish(100s);
  expect(result.status == 0, result.err.c_str(), __FILE__, __LINE__);
  EXPECT((result.out.find(" messages over socket\n") != std::string::npos) == (net == "braid"));
  for (const char* rank : {"0", "1"}) {
    const std::string log = contentsOf(logs.path() / (net + "-rank" + rank + ".log"));
    EXPECT(log.find(net == "braid" ? "Using network Braid" : "Using network Socket") != std::string::npos);
    const std::string resumed = linesWith(log, "resumed");
    expect(resumed.empty(), ("no reconnect:\n" + linesWith(log, "WARN") + resumed).c_str(), __FILE__,
           __LINE__);
  }
  return {result.status, rowsOf(result.out).at(0).at(8)};
}

[[maybe_unused]] const bool kBadNetworksAdded = [] {
  for (const BadNetwork& network : kBadNetworks) {
    Scenarios::add(std::string("stock and Braid agree through ") + network.name, "[bad-network]", [&network] {
      configure(false, false);
      const Testbed bed;
      for (const int host : {kNear, kFar}) bed.setLink(host, 1, network.cables > 1);
      const Outcome stock = allReduceThrough(bed, network, "stock");
      EXPECT(stock.wrongElements == "0" && allReduceThrough(bed, network, "braid") == stock);
    });
  }
  return true;
}();

}  // namespace
}  // namespace braid::test
