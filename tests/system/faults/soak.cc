// Random faults for a long time, under two streams: one bonded and with workers, one neither.
// Usage: fault_soak [MINUTES [SEED]]. It fails on a wrong byte, an error, a hang, or growth.
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <random>
#include <thread>

#include "tests/fixtures/support/usage.h"
#include "tests/system/faults/stream.h"

namespace braid::test {
namespace {

using SoakClock = std::chrono::steady_clock;

constexpr int kSoakMegabits = 100;
constexpr size_t kMaxGrowthKiB = 2048;
constexpr size_t kMaxMoreDescriptors = 4;

class FaultInjector {
 public:
  FaultInjector(const Testbed& bed, uint32_t seed) : bed_(bed), random_(seed) {}

  // One fault or two at once, for a while. Then all is repaired.
  void strike() {
    std::vector<std::function<void()>> repairs;
    for (int faults = below(3) == 0 ? 2 : 1; faults > 0; --faults, ++count_) {
      repairs.push_back(begin(below(2), below(kCables)));
      pause(below(2) == 0 ? 200 : 3000);
    }
    for (const auto& repair : repairs) repair();
  }

  void pause(int maxMs) { std::this_thread::sleep_for(std::chrono::milliseconds(below(maxMs))); }
  int count() const { return count_; }

 private:
  int below(int limit) { return static_cast<int>(random_() % limit); }

  std::function<void()> begin(int host, int cable) {
    switch (below(6)) {
      case 0:
        bed_.setLink(host, cable, false);
        return [=, this] { bed_.setLink(host, cable, true); };
      case 1:
        bed_.reset(cable);
        break;
      case 2:
        bed_.blackHole(cable);
        break;
      case 3:
        bed_.filter(host, cable, "", "drop");
        break;
      case 4:
        bed_.filter(host, cable, "numgen random mod 10 0", "drop");
        break;
      default:  // a storm of resets, which also hits handshakes
        bed_.filter(host, cable, "tcp flags & syn == 0 numgen random mod 20 0", "reject with tcp reset");
    }
    return [=, this] { bed_.repair(cable); };
  }

  const Testbed& bed_;
  std::mt19937 random_;
  int count_ = 0;
};

// Both figures jump with each fault, so thirds of the run are compared by their medians.
struct Growth {
  std::vector<size_t> samples;

  size_t medianOfThird(size_t third) const {
    const auto at = [&](size_t part) {
      return samples.begin() + static_cast<long>(samples.size() * part / 3);
    };
    std::vector<size_t> part(at(third), at(third + 1));
    std::ranges::sort(part);
    return part.at(part.size() / 2);
  }

  void judge(const char* what, size_t allowed) const {
    std::printf("%s, by thirds: %zu, %zu, %zu\n", what, medianOfThird(0), medianOfThird(1), medianOfThird(2));
    EXPECT(medianOfThird(2) <= medianOfThird(0) + allowed);
  }
};

void soak(std::chrono::minutes length, uint32_t seed) {
  const Testbed bed;
  for (int cable = 0; cable < kCables; ++cable) bed.shape(cable, kSoakMegabits);
  std::array<std::optional<Stream>, 2> streams;
  for (const int bonded : {0, 1}) {
    setenv("NCCL_BRAID_BOND", bonded != 0 ? "1" : "0", 1);
    setenv("NCCL_SOCKET_NTHREADS", bonded != 0 ? "2" : "0", 1);
    streams[bonded].emplace(bed);
  }

  FaultInjector injector(bed, seed);
  Growth memory, descriptors;
  for (const auto end = SoakClock::now() + length; SoakClock::now() < end;) {
    injector.strike();
    for (const auto& stream : streams) stream->awaitFlow();
    injector.pause(3000);
    memory.samples.push_back(0);
    descriptors.samples.push_back(0);
    for (int index = 0; index < 4; ++index) {
      const std::string process = "/proc/" + std::to_string(streams[index / 2]->pid(index % 2));
      memory.samples.back() += residentBytes(process) >> 10;
      descriptors.samples.back() += countEntries((process + "/fd").c_str());
    }
  }

  for (auto& stream : streams) {
    stream->finish();
    const std::string log = stream->log(kFar);
    int recoveries = 0;
    for (size_t at = 0; (at = log.find("resumed receiving", at)) != std::string::npos; ++at) ++recoveries;
    std::printf("%" PRIu64 " bytes verified through %d faults and %d recoveries; longest stall %.1f s\n",
                stream->bytes(), injector.count(), recoveries, stream->takeLongestGap().count());
    EXPECT(recoveries > 0);
  }
  memory.judge("Resident KiB of the four processes", kMaxGrowthKiB);
  descriptors.judge("Their descriptors", kMaxMoreDescriptors);
}

}  // namespace
}  // namespace braid::test

int main(int count, char** arguments) try {
  const int minutes = count > 1 ? std::atoi(arguments[1]) : 20;
  if (minutes < 1 || count > 3) throw std::runtime_error("usage: fault_soak [MINUTES [SEED]]");
  const uint32_t seed = count > 2 ? std::strtoul(arguments[2], nullptr, 10) : std::random_device()();
  std::printf("%d minutes with seed %u\n", minutes, seed);
  setenv("NCCL_BRAID_TRANSPORT", "socket", 1);
  braid::test::soak(std::chrono::minutes(minutes), seed);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
