// codec_benchmark FILE...: each instruction set's ratio and speed on one core, as the best of 25 passes over
// a file of raw values. The checksum is timed apart. Every round trip is checked.
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <fstream>

#include "plugin/codec/codec.h"

namespace braid::codec {
namespace {

template <class Work>
double gigabytesPerSecond(size_t bytes, Work work) {
  std::chrono::duration<double> best{1e9};
  for (int pass = 0; pass < 25; ++pass) {
    const auto start = std::chrono::steady_clock::now();
    work();
    best = std::min<std::chrono::duration<double>>(best, std::chrono::steady_clock::now() - start);
  }
  return static_cast<double>(bytes) / best.count() / 1e9;
}

bool measure(const Kernels& kernels, const std::filesystem::path& file) {
  const size_t pieces = std::filesystem::file_size(file) / kPieceBytes;
  std::vector<std::byte> values(pieces * kPieceBytes);
  std::ifstream(file, std::ios::binary).read(reinterpret_cast<char*>(values.data()), std::ssize(values));
  std::vector<std::byte> coded(values.size() + kSlackBytes);
  std::vector<std::byte> decoded = values;
  std::vector<size_t> sizes(pieces);
  // Calls `use` with each piece's number and the place of its coded form.
  const auto forEach = [&](auto use) {
    std::byte* place = coded.data();
    for (size_t piece = 0; piece < pieces; place += sizes[piece++]) use(piece, place);
  };
  const double encoding = gigabytesPerSecond(values.size(), [&] {
    forEach([&](size_t piece, std::byte* to) {
      sizes[piece] = kernels.encode(&values[piece * kPieceBytes], kPieceBytes, to);
    });
  });
  size_t total = 0;
  forEach([&](size_t piece, std::byte* /*from*/) {
    total += sizes[piece] == 0 ? kPieceBytes : sizes[piece];
    if (sizes[piece] > 0) std::fill_n(&decoded[piece * kPieceBytes], kPieceBytes, std::byte{1});
  });
  const double decoding = gigabytesPerSecond(values.size(), [&] {
    forEach([&](size_t piece, std::byte* from) {
      kernels.decode(from, sizes[piece], &decoded[piece * kPieceBytes], kPieceBytes);
    });
  });
  // In the plugin it reads what has just been written.
  const double checking = gigabytesPerSecond(values.size(), [&] {
    forEach([&](size_t piece, std::byte* /*from*/) { kernels.checksum(coded.data(), sizes[piece], 0); });
  });
  std::printf("| %s | %s | %.3f | %.1f | %.1f | %.0f |\n", file.filename().c_str(), kernels.name,
              static_cast<double>(values.size()) / static_cast<double>(total), encoding, decoding, checking);
  return decoded == values;
}

}  // namespace
}  // namespace braid::codec

int main(int count, char** arguments) try {
  std::puts(
      "| Tensor | Instructions | Ratio | Encode, GB/s | Decode, GB/s | Checksum, GB/s "
      "|\n|---|---|---|---|---|---|");
  std::vector<braid::codec::Kernels> usable = braid::codec::usableKernels();
  if (usable.size() > 1) usable.pop_back();  // the reference is not meant to be fast
  for (int file = 1; file < count; ++file) {
    for (const braid::codec::Kernels& kernels : usable) {
      if (!braid::codec::measure(kernels, arguments[file])) throw std::runtime_error("a round trip is wrong");
    }
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
