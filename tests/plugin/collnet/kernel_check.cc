// Holds every kernel that this processor can run against the reference, bit for bit. It uses no test
// framework, so that it can be cross-compiled. An argument names an instruction set that must be among them.
#include <algorithm>
#include <cfenv>
#include <cstdio>
#include <string>

#include "tests/fixtures/support/tally.h"
#include "tests/plugin/collnet/reference.h"

using namespace braid::test;
using braid::collnet::Kernels;
using braid::collnet::Reduction;

namespace {

int failures = 0;

// Arrays start at odd addresses and end at a canary. With `inPlace` the last input is also the output.
void check(const std::vector<Kernels>& sets, Reduction how, const std::vector<Bytes>& inputs, bool inPlace) {
  const auto framed = [](const Bytes& array) {
    Bytes frame(array.size() + 2, std::byte{0xa5});
    std::ranges::copy(array, frame.begin() + 1);
    return frame;
  };
  const Bytes result = referenceFold(how, inputs);
  const size_t elements = result.size() / bytesOf(how.to);
  for (const Kernels& kernels : sets) {
    std::vector<Bytes> frames(inputs.size());
    std::ranges::transform(inputs, frames.begin(), framed);
    std::vector<const std::byte*> pointers(inputs.size());
    std::ranges::transform(frames, pointers.begin(), [](const Bytes& frame) { return &frame[1]; });
    Bytes separate = framed(Bytes(result.size()));
    Bytes& out = inPlace ? frames.back() : separate;
    kernels.reduce(how, &out[1], pointers.data(), pointers.size(), elements);
    if (out == framed(result)) continue;
    std::printf("%s is wrong: operator %d from type %d to %d, %zu inputs of %zu elements\n", kernels.name,
                static_cast<int>(how.op), static_cast<int>(how.from), static_cast<int>(how.to), inputs.size(),
                elements);
    ++failures;
  }
}

void checkRandomData(const std::vector<Kernels>& sets, Reduction how, std::mt19937_64& random) {
  for (const size_t elements : {0, 1, 15, 64, 257, 1000}) {
    for (const size_t count : {1, 2, 7}) {
      std::vector<Bytes> inputs(count);
      for (Bytes& input : inputs) input = randomElements(how.from, elements, random);
      check(sets, how, inputs, how.from == how.to && count == 2);
    }
  }
}

// A kernel may look at several vectors at once for a NaN that it has to replace.
void checkLoneNan(const std::vector<Kernels>& sets, DataType type) {
  constexpr size_t kElements = 136;
  const size_t size = bytesOf(type);
  for (size_t place = 0; place < kElements; ++place) {
    std::vector<Bytes> inputs(2, Bytes(kElements * size));
    std::fill_n(&inputs[1][place * size], size, std::byte{0xff});
    check(sets, {Operator::kSum, type, type}, inputs, false);
  }
}

// Every half value, and the floats at and beside each tie between two of them.
template <int kFraction>
void checkEveryHalf(const std::vector<Kernels>& sets, DataType type) {
  std::vector<uint16_t> halves;
  std::vector<float> floats;
  for (int bits = 0; bits <= UINT16_MAX; ++bits) {
    halves.push_back(bits);
    const float value = HalfFormat<kFraction>::decode(bits);
    const float tie = value + (value - HalfFormat<kFraction>::decode(bits - 1)) / 2;
    floats.insert(floats.end(), {value, tie, std::nextafter(tie, 0.F), std::nextafter(tie, tie * 2)});
  }
  const auto copyOf = [](std::span<const std::byte> bytes) { return Bytes(bytes.begin(), bytes.end()); };
  check(sets, {Operator::kSum, type, DataType::kFloat32}, {copyOf(as_bytes(std::span(halves)))}, false);
  check(sets, {Operator::kSum, DataType::kFloat32, type}, {copyOf(as_bytes(std::span(floats)))}, false);
  // The sum of two neighbours is a tie too.
  const std::span all(halves);
  check(sets, {Operator::kSum, type, type},
        {copyOf(as_bytes(all.first(UINT16_MAX))), copyOf(as_bytes(all.last(UINT16_MAX)))}, false);
}

void checkCallersRoundingIsIgnoredAndKept(std::mt19937_64& random) {
  const Kernels roundingUp{
      "reduce, for a caller that rounds up,",
      [](Reduction how, std::byte* out, const std::byte* const* inputs, size_t count, size_t elements) {
        std::fesetround(FE_UPWARD);
        reduce(how, out, {inputs, count}, elements);
        volatile float one = 1;
        volatile float sum = one + 1e-20F;
        if (sum == 1) *out = ~*out;
        std::fesetround(FE_TONEAREST);
      }};
  const DataType type = DataType::kFloat32;
  check({roundingUp}, {Operator::kSum, type, type},
        {randomElements(type, 100, random), randomElements(type, 100, random)}, false);
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<Kernels> sets = braid::collnet::usableKernels();
  std::mt19937_64 random(1);
  for (int number = 0; braid::collnet::canReduce(number, 0); ++number) {
    const auto type = static_cast<DataType>(number);
    checkLoneNan(sets, type);
    for (const Operator op : {Operator::kSum, Operator::kProduct, Operator::kMax, Operator::kMin}) {
      checkRandomData(sets, {op, type, type}, random);
      if (accumulatorOf(type) == type) continue;
      checkRandomData(sets, {op, type, accumulatorOf(type)}, random);
      checkRandomData(sets, {op, accumulatorOf(type), type}, random);
    }
  }
  checkEveryHalf<10>(sets, DataType::kFloat16);
  checkEveryHalf<7>(sets, DataType::kBfloat16);
  checkCallersRoundingIsIgnoredAndKept(random);

  bool sawWanted = argc < 2;
  for (const Kernels& kernels : sets) {
    std::printf("checked %s\n", kernels.name);
    sawWanted = sawWanted || kernels.name == std::string(argv[1]);
  }
  return braid::test::tally(failures == 0 && sawWanted);
}
