// Prints the stalls of docs/performance.md, and the bonding figures of docs/recovery.md.
// Run it on a quiet machine, from the top of the repository.
// Usage: fault_benchmark [stalls|bonding|all-reduce]
#include <arpa/inet.h>

#include <algorithm>
#include <sstream>

#include "tests/system/faults/all_reduce.h"
#include "tests/system/faults/stream.h"

namespace braid::test {
namespace {

using std::chrono::steady_clock;
using std::this_thread::sleep_for;

constexpr int kStallMegabits = 200;
constexpr int kRepeats = 3;

double secondsSince(steady_clock::time_point start) {
  return Stream::Seconds(steady_clock::now() - start).count();
}

// From the arrival of one message to that of a later one.
double megabitsOf(const Stream& stream, std::chrono::milliseconds length) {
  const auto awaitMessage = [&] {
    for (const uint64_t bytes = stream.bytes(); stream.bytes() == bytes;) sleep_for(200us);
    return stream.bytes();
  };
  const uint64_t first = awaitMessage();
  const auto start = steady_clock::now();
  sleep_for(length);
  const uint64_t bytes = awaitMessage() - first;
  return static_cast<double>(bytes) * 8e-6 / secondsSince(start);
}

struct Fault {
  const char* name;
  void (*strike)(const Testbed&);
  void (*repair)(const Testbed&);
};

void timeStall(const Fault& fault, bool bonded, size_t messageBytes) {
  setenv("NCCL_BRAID_BOND", bonded ? "1" : "0", 1);
  const Testbed bed;
  bed.shape(0, kStallMegabits);
  // A slower standby makes the return to the first link show in the rate.
  bed.shape(1, bonded ? kStallMegabits : kStallMegabits / 2);
  Stream stream(bed, messageBytes);
  const double healthy = megabitsOf(stream, 1500ms);
  double stall = 0;
  double comeback = 0;
  for (int repeat = 0; repeat < kRepeats; ++repeat) {
    stream.takeLongestGap();
    fault.strike(bed);
    sleep_for(6s + repeat * 1s);  // until the probes are as rare as they get
    stall = std::max(stall, stream.takeLongestGap().count());
    fault.repair(bed);
    const auto repaired = steady_clock::now();
    while (megabitsOf(stream, 500ms) < 0.9 * healthy) EXPECT(secondsSince(repaired) < 60);
    comeback = std::max(comeback, secondsSince(repaired));
    sleep_for(4s);  // a rail that fails again sooner is left alone for longer
  }
  stream.finish();
  EXPECT(stream.warned(kNear, "eth0 to 10.0.0.2"));
  std::printf("| %s | %zu KiB | %s | %.2f s | %.1f s |\n", fault.name, messageBytes >> 10,
              bonded ? "yes" : "no", stall, comeback);
}

void timeStalls() {
  const auto repair = [](const Testbed& bed) { bed.repair(0); };
  const Fault faults[] = {
      {"Reset", [](const Testbed& bed) { bed.reset(0); }, repair},
      {"Link down at the sender", [](const Testbed& bed) { bed.setLink(kNear, 0, false); },
       [](const Testbed& bed) { bed.setLink(kNear, 0, true); }},
      {"Link down at the receiver", [](const Testbed& bed) { bed.setLink(kFar, 0, false); },
       [](const Testbed& bed) { bed.setLink(kFar, 0, true); }},
      {"Black hole", [](const Testbed& bed) { bed.blackHole(0); }, repair},
  };
  std::puts("| Fault | Messages | Bonded | Stall | Back to 90% |\n|---|---|---|---|---|");
  using Variant = std::pair<bool, size_t>;
  for (const Variant& variant :
       {Variant{false, Stream::kMaxBytes}, {true, Stream::kMaxBytes}, {false, 8 << 10}}) {
    std::array<std::optional<Child>, std::size(faults)> runs;
    for (size_t index = 0; index < runs.size(); ++index)
      runs[index].emplace([&](const Channel&) { timeStall(faults[index], variant.first, variant.second); });
    for (std::optional<Child>& run : runs) run->join();
  }
}

double plainTcpMegabits(const Testbed& bed, int cable) {
  const sockaddr_in address{AF_INET, htons(5000), {htonl(10 << 24 | cable << 8 | 2)}};
  const auto* name = reinterpret_cast<const sockaddr*>(&address);
  std::vector<char> block(64 << 10);
  const Child sink([&](const Channel& parent) {
    bed.enter(kFar);
    const int listenAddress = socket(AF_INET, SOCK_STREAM, 0);
    EXPECT(bind(listenAddress, name, sizeof address) == 0 && listen(listenAddress, 1) == 0);
    parent.tell();
    const int in = accept(listenAddress, nullptr, nullptr);
    double megabits = 0;
    for (const double length : {0.5, 2.0}) {  // the first is to warm up
      const auto start = steady_clock::now();
      double bytes = 0;
      while (secondsSince(start) < length) bytes += static_cast<double>(read(in, block.data(), block.size()));
      megabits = bytes * 8e-6 / secondsSince(start);
    }
    parent.tell(std::to_string(megabits));
  });
  sink.hear();
  const Child source([&](const Channel&) {
    bed.enter(kNear);
    const int out = socket(AF_INET, SOCK_STREAM, 0);
    EXPECT(connect(out, name, sizeof address) == 0);
    while (send(out, block.data(), block.size(), MSG_NOSIGNAL) > 0) {
    }
  });
  return std::stod(sink.hear());
}

void timeBond(int first, int second) {
  const Testbed bed;
  bed.shape(0, first);
  bed.shape(1, second);
  const double sum = plainTcpMegabits(bed, 0) + plainTcpMegabits(bed, 1);
  std::printf("| %d + %d Mb/s | %.0f Mb/s |", first, second, sum);
  setenv("NCCL_BRAID_BOND", "1", 1);
  for (const char* workers : {"0", "2"}) {
    setenv("NCCL_SOCKET_NTHREADS", workers, 1);
    Stream stream(bed, Stream::kMaxBytes);
    sleep_for(500ms);
    std::printf(" %.0f%% |", megabitsOf(stream, 3s) / sum * 100);
    stream.finish();
  }
  std::puts("");
}

void timeBonds() {
  std::puts("| Links | Plain TCP, summed | One connection | With two workers |\n|---|---|---|---|");
  for (const auto& links : {std::pair{400, 400}, {200, 600}, {600, 200}})
    Child([&](const Channel&) { timeBond(links.first, links.second); }).join();
}

double allReduceMs(const Testbed& bed, const std::string& network, const std::string& interfaces) {
  std::vector<std::string> command = allReduceOn(bed, "32M", kRepeats, {"--net", network, "--random-bytes"});
  for (std::string& word : command) {
    if (word.starts_with("--launcher")) word += " NCCL_SOCKET_IFNAME=" + interfaces;
  }
  const CommandResult result = runCommand(command);
  expect(result.status == 0, result.err.c_str(), __FILE__, __LINE__);
  std::istringstream row(result.out.substr(result.out.find("\n ")));
  std::string word;
  for (int column = 0; column < 6; ++column) row >> word;
  return std::stod(word) / 1e3;
}

void timeAllReduce() {
  const Testbed bed;
  for (int cable = 0; cable < kCables; ++cable) bed.shape(cable, 400);
  std::puts("| Network | Time | Speed-up |\n|---|---|---|");
  const double one = allReduceMs(bed, "stock", "eth0");
  const auto print = [&](const char* name, double time) {
    std::printf("| %s | %.0f ms | %.2f |\n", name, time, one / time);
  };
  print("Stock, one link", one);
  print("Stock, both", allReduceMs(bed, "stock", "eth"));
  for (const bool bonded : {false, true}) {
    setenv("NCCL_BRAID_BOND", bonded ? "1" : "0", 1);
    print(bonded ? "Braid, both, bonded" : "Braid, both, fused by NCCL", allReduceMs(bed, "braid", "eth"));
  }
}

}  // namespace
}  // namespace braid::test

int main(int count, char** arguments) try {
  using namespace braid::test;
  setlinebuf(stdout);
  setenv("NCCL_BRAID_TRANSPORT", "socket", 1);
  bool ran = false;
  for (const auto& part :
       {std::pair{"stalls", &timeStalls}, {"bonding", &timeBonds}, {"all-reduce", &timeAllReduce}}) {
    if (count > 2 || (count == 2 && std::string(arguments[1]) != part.first)) continue;
    Child([&](const Channel&) { part.second(); }).join();
    std::puts("");
    ran = true;
  }
  if (!ran) throw std::runtime_error("usage: fault_benchmark [stalls|bonding|all-reduce]");
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
