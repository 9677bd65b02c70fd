// What one getCollInfo costs in the library at BRAID_TEST_PLUGIN: its time, and its allocations, of which any
// is a failure. The argument is the number of timed calls for each collective and size.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>

#include "tests/fixtures/support/tally.h"
#include "tests/plugin/tuner/tuner_library.h"
#include "tuner/stock_table.h"

namespace {

using namespace braid;

size_t allocations = 0;

void dropLogLine(nccl::LogLevel, unsigned long, const char*, int, const char*, ...) {}

constexpr size_t kRounds = 9;
constexpr int kSizes = 31;  // from 8 bytes to 8 GiB

// In nanoseconds for each.
double timeCalls(const nccl::TunerV6& table, void* context, const tuner::Call& call,
                 const tuner::CostTable& shown, int calls) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < calls; ++i) {
    tuner::CostTable costs = shown;
    int channels = 0;
    table.getCollInfo(context, static_cast<int>(call.collective), call.bytes, 1, costs.data(),
                      tuner::kAlgorithms, tuner::kProtocols, 0, &channels);
  }
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() / calls;
}

bool measureShape(const nccl::TunerV6& table, int nodes, int gpus, int calls) {
  const size_t beforeInit = allocations;
  void* context = nullptr;
  if (table.init(&context, 1, nodes * gpus, nodes, dropLogLine, nullptr, nullptr) != nccl::Result::kSuccess)
    return false;
  const bool counterWorks = allocations > beforeInit;
  const tuner::Cluster cluster({.nicGbps = 100, .latencyUs = 16}, nodes, nodes * gpus);

  const size_t before = allocations;
  std::array<std::array<double, kRounds>, tuner::kCollectives * kSizes> cases{};
  for (size_t round = 0; round < kRounds; ++round) {
    for (int i = 0; i < std::ssize(cases); ++i) {
      const tuner::Call call{static_cast<tuner::Collective>(i / kSizes), uint64_t{8} << i % kSizes};
      cases[i][round] = timeCalls(table, context, call, stockTable(cluster, call, true), calls);
    }
  }
  double sum = 0, worst = 0;
  for (auto& rounds : cases) {
    std::ranges::sort(rounds);
    sum += rounds[kRounds / 2];
    worst = std::max(worst, rounds[kRounds / 2]);
  }
  const size_t made = allocations - before;
  std::printf("%3d x %d: mean %.0f ns, slowest case %.0f ns, %zu allocations\n", nodes, gpus,
              sum / cases.size(), worst, made);
  return table.finalize(context) == nccl::Result::kSuccess && counterWorks && made == 0;
}

}  // namespace

// Without it, the tuner would leave every choice to NCCL.
extern "C" [[gnu::visibility("default")]] void ncclGroupSimulateEnd() {}

// The library's operator new ends in these too.
extern "C" {
void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_realloc(void*, size_t);
void* malloc(size_t size) noexcept { return ++allocations, __libc_malloc(size); }
void* calloc(size_t nmemb, size_t size) noexcept { return ++allocations, __libc_calloc(nmemb, size); }
void* realloc(void* ptr, size_t size) noexcept { return ++allocations, __libc_realloc(ptr, size); }
}

int main(int argc, char** argv) try {
  const char* path = std::getenv("BRAID_TEST_PLUGIN");
  void* library = path == nullptr ? nullptr : dlopen(path, RTLD_NOW);
  if (library == nullptr || argc != 2) throw std::runtime_error("run this through `meson test`");
  const auto& table = test::tunerTable<nccl::TunerV6>(library, 6);
  const int calls = std::stoi(argv[1]);
  return test::tally(measureShape(table, 8, 1, calls) && measureShape(table, 4, 8, calls) &&
                     measureShape(table, 128, 8, calls));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
