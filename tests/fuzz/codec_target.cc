// Any bytes as a coded piece whose checksum was right, and as values to be coded.
#include "plugin/codec/codec.h"
#include "tests/fuzz/target.h"

namespace braid::fuzz {
namespace {

std::vector<std::byte> withSlack(std::string_view bytes) {
  std::vector<std::byte> all(bytes.size() + codec::kSlackBytes);
  bytes.copy(reinterpret_cast<char*>(all.data()), bytes.size());
  return all;
}

bool decodePiece(std::string_view bytes) {
  Input input(bytes);
  const size_t size = input.take<uint16_t>();
  const std::string_view rest = input.takeBytes(codec::kPieceBytes);
  const std::vector<std::byte> coded = withSlack(rest);
  const std::vector<codec::Kernels> sets = codec::usableKernels();
  std::vector<std::byte> reference(size);
  const bool good = sets.back().decode(coded.data(), rest.size(), reference.data(), size);
  for (const codec::Kernels& set : sets) {
    std::vector<std::byte> values(size);
    require(
        set.decode(coded.data(), rest.size(), values.data(), size) == good && (!good || values == reference),
        "all instruction sets read a stream alike");
    std::vector<std::byte> again(rest.size() + codec::kSlackBytes);
    const size_t codedSize = set.encode(coded.data(), rest.size(), again.data());
    values.resize(rest.size());
    require(codedSize == 0 || (set.decode(again.data(), codedSize, values.data(), values.size()) &&
                               std::equal(values.begin(), values.end(), coded.begin())),
            "any bytes come back");
  }
  return good;
}

Seeds pieceSeeds() {
  Seeds seeds;
  for (const uint32_t mask : {0x00ff01ffU, 0x01ffc000U}) {
    std::vector<uint32_t> values(520);
    for (uint32_t index = 0; index < values.size(); ++index)
      values[index] = (index * 2654435761U >> 3 & mask) | (mask & 1) * 0x3c00 | 0x3c000000;
    std::string coded(4 * values.size() + codec::kSlackBytes, '\0');
    coded.resize(codec::bestKernels().encode(reinterpret_cast<const std::byte*>(values.data()),
                                             4 * values.size(), reinterpret_cast<std::byte*>(coded.data())));
    seeds.push_back(encoded(static_cast<uint16_t>(4 * values.size())) + coded);
  }
  return seeds;
}

}  // namespace

const Target kCodec{decodePiece, pieceSeeds};

}  // namespace braid::fuzz
