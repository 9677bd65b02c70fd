// How fast the sum kernels read their inputs on one core, as a share of the rate at which memcpy reads the
// same inputs. The two take turns, and each figure is the median of its rounds.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>

#include "plugin/base/os/pages.h"
#include "plugin/collnet/kernels/reduction.h"

using namespace braid::collnet;

namespace {

constexpr int kRounds = 9;
constexpr size_t kBytesInRound = 256 << 20;

template <class Pass>
double gigabytesPerSecond(size_t bytesInPass, Pass pass) {
  const size_t passes = std::max<size_t>(1, kBytesInRound / bytesInPass);
  const auto start = std::chrono::steady_clock::now();
  for (size_t count = 0; count < passes; ++count) pass();
  const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
  return static_cast<double>(passes * bytesInPass) / time.count();
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

void measure(const Kernels& kernels, size_t count, size_t bytes) {
  const braid::Pages memory((count + 1) * bytes);
  std::memset(memory.data(), 0x3c, memory.size());  // an ordinary number in each type
  std::byte* out = memory.data() + count * bytes;
  std::vector<const std::byte*> inputs(count);
  for (size_t input = 0; input < count; ++input) inputs[input] = memory.data() + input * bytes;

  constexpr DataType kTypes[] = {DataType::kFloat32, DataType::kFloat16, DataType::kBfloat16};
  std::vector<double> copying;
  std::vector<double> shares[std::size(kTypes)];
  for (int round = 0; round < kRounds; ++round) {
    copying.push_back(gigabytesPerSecond(count * bytes, [&] {
      void* (*volatile copy)(void*, const void*, size_t) =
          std::memcpy;  // or all but the last could be dropped
      for (const std::byte* input : inputs) copy(out, input, bytes);
    }));
    for (size_t index = 0; index < std::size(kTypes); ++index) {
      const DataType type = kTypes[index];
      const auto sum = [&] {
        kernels.reduce({Operator::kSum, type, type}, out, inputs.data(), count, bytes / bytesOf(type));
      };
      shares[index].push_back(100 * gigabytesPerSecond(count * bytes, sum) / copying.back());
    }
  }
  std::printf("| %s | %zu x %zu KiB | %.1f | %.0f%% | %.0f%% | %.0f%% |\n", kernels.name, count, bytes >> 10,
              median(copying), median(shares[0]), median(shares[1]), median(shares[2]));
}

}  // namespace

int main() {
  std::puts("| Kernels | Inputs | memcpy, GB/s | fp32 | fp16 | bf16 |\n|---|---|---|---|---|---|");
  const std::vector<Kernels> sets = usableKernels();
  for (const Kernels& kernels : sets) {
    if (sets.size() > 1 && &kernels == &sets.back()) break;  // the fallback of old processors
    for (const size_t bytes : {256 << 10, 32 << 20}) {
      for (const size_t count : {2, 8}) measure(kernels, count, bytes);
    }
  }
}
