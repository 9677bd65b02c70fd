// Seeded round trips through every instruction set that this processor has. It uses no Catch2, so that it
// also builds for Arm. An argument names a set that must be among them.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <random>
#include <string>

#include "plugin/codec/codec.h"
#include "tests/fixtures/support/tally.h"

namespace {

using braid::codec::kPieceBytes;
using braid::codec::kSlackBytes;
using Bytes = std::vector<std::byte>;

std::mt19937 generator(1);
int failures = 0;

void check(bool holds, const std::string& what) {
  if (!holds && ++failures <= 20) std::printf("FAILED: %s\n", what.c_str());
}

uint32_t gaussianBits(float scale) {
  return std::bit_cast<uint32_t>(std::normal_distribution<float>(0, scale)(generator));
}

uint32_t bf16() { return gaussianBits(1e-3F) >> 16; }

uint32_t fp16() {
  const uint32_t bits = gaussianBits(2);
  const int exponent = std::clamp(static_cast<int>(bits >> 23 & 0xff) - 112, 0, 30);
  return (bits >> 16 & 0x8000) | exponent << 10 | (bits >> 13 & 0x3ff);
}

uint32_t sumOfFourBf16() {
  float sum = 0;
  for (int rank = 0; rank < 4; ++rank) sum += std::bit_cast<float>(bf16() << 16);
  return std::bit_cast<uint32_t>(sum);
}

struct Kind {
  const char* name;
  size_t width;
  std::function<uint32_t()> value;
  double minRatio;  // of a whole, aligned piece; 0 if it need not shrink
};

const std::vector<Kind>& kinds() {
  static const std::vector<Kind> all{
      {"bf16", 2, bf16, 1.37},
      {"fp16", 2, fp16, 1.1},
      {"fp32", 4, [] { return gaussianBits(1e-3F); }, 1.15},
      {"autocast", 4, [] { return bf16() << 16; }, 2.7},
      {"sums under autocast", 4, sumOfFourBf16, 1.8},
      {"zeros", 2, [] { return 0; }, 400},
      {"half zeros", 2, [] { return generator() % 2 == 0 ? 0 : bf16(); }, 1.4},
      {"rows of zeros", 2, [count = 0]() mutable { return count++ / 1024 % 16 == 5 ? bf16() : 0; }, 15},
      {"NaNs, infinities and denormals", 4,
       [] {
         return std::array<uint32_t, 4>{0x7fc00000, 0xff800000, 0, 0x80000000}[generator() % 4] |
                generator() % 3;
       },
       0},
      {"bf16 with outliers", 2, [] { return generator() % 9 == 0 ? generator() : bf16(); }, 0},
      {"small integers", 4, [] { return generator() % 100; }, 2},
      {"fp8", 1, [] { return fp16() >> 8; }, 0},
      {"noise", 4, [] { return generator(); }, 0},
  };
  return all;
}

Bytes piecesOf(const Kind& kind, size_t size) {
  Bytes bytes(size + 4);
  for (size_t at = 0; at < size; at += kind.width) {
    const uint32_t value = kind.value();
    std::memcpy(&bytes[at], &value, kind.width);
  }
  bytes.resize(size);
  return bytes;
}

// Buffers are of their exact size, for the sanitizer. It gives the coded size.
size_t roundTrip(const Bytes& values, size_t offset, const std::string& what) {
  const auto sets = braid::codec::usableKernels();
  const size_t size = values.size() - offset;
  Bytes reference(size + kSlackBytes);
  const size_t codedSize = sets.back().encode(values.data() + offset, size, reference.data());
  check(codedSize == 0 || codedSize < size, what + " grows");
  reference.resize(codedSize + kSlackBytes);
  for (const braid::codec::Kernels& set : sets) {
    const std::string who = what + " with " + set.name;
    Bytes coded(size + kSlackBytes);
    check(set.encode(values.data() + offset, size, coded.data()) == codedSize &&
              std::equal(coded.data(), coded.data() + codedSize, reference.data()),
          who + " gives another stream");
    if (codedSize == 0) continue;
    Bytes decoded(values.size());
    std::copy_n(values.begin(), offset, decoded.begin());
    check(set.decode(reference.data(), codedSize, decoded.data() + offset, size) && decoded == values,
          who + " comes back changed");
    check(!set.decode(reference.data(), generator() % codedSize, decoded.data() + offset, size),
          who + " is taken when cut short");

    const uint32_t checksum = sets.back().checksum(reference.data(), codedSize, size);
    check(set.checksum(reference.data(), codedSize, size) == checksum, who + " has another checksum");
    coded[generator() % codedSize] ^= static_cast<std::byte>(1 + generator() % 255);
    check(set.checksum(coded.data(), codedSize, size) != checksum, who + " hides damage");
  }
  return codedSize;
}

}  // namespace

int main(int count, char** arguments) {
  for (const Kind& kind : kinds()) {
    const size_t codedSize = roundTrip(piecesOf(kind, kPieceBytes), 0, kind.name);
    const double ratio =
        codedSize == 0 ? 1 : static_cast<double>(kPieceBytes) / static_cast<double>(codedSize);
    check(ratio >= kind.minRatio, kind.name + (" shrinks only " + std::to_string(ratio) + " times"));
    for (int round = 0; round < 24; ++round) {
      const size_t offset = round % 2 == 0 ? 0 : generator() % 8;
      const size_t size = generator() % (kPieceBytes >> round % 8);
      roundTrip(piecesOf(kind, offset + size), offset,
                kind.name + (" of " + std::to_string(size) + " bytes"));
    }
  }
  // A sample may miss what most of a piece is.
  for (int round = 0; round < 100; ++round) {
    Bytes mixture;
    while (mixture.size() < kPieceBytes - 8192) {
      const Bytes part = piecesOf(kinds()[generator() % kinds().size()], generator() % 2048 * 4);
      mixture.insert(mixture.end(), part.begin(), part.end());
    }
    roundTrip(mixture, 0, "a mixture");
  }

  bool sawWanted = count < 2;
  for (const braid::codec::Kernels& set : braid::codec::usableKernels()) {
    std::printf("checked %s\n", set.name);
    sawWanted = sawWanted || set.name == std::string(arguments[1]);
  }
  return braid::test::tally(failures == 0 && sawWanted);
}
