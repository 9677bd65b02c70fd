#include "tests/plugin/collnet/exercise.h"

#include "tests/plugin/collnet/reference.h"

namespace braid::test {
namespace {

constexpr size_t kMargin = 8;

Bytes wholeHalves(size_t count, std::mt19937_64& random) {
  Bytes array(2 * count);
  for (size_t index = 0; index < count; ++index) {
    const auto bits = static_cast<uint16_t>(0x5800 + random() % 128 * 8);  // 128 to 255
    std::memcpy(&array[2 * index], &bits, 2);
  }
  return array;
}

}  // namespace

Operation allReduce(size_t bytes, DataType type, Operator op) {
  return {.collective = Collective::kAllReduce, .type = type, .op = op, .bytes = bytes};
}

Operation allGather(size_t bytesPerRank, size_t offset, size_t bytes) {
  return {
      .collective = Collective::kAllGather, .bytesPerRank = bytesPerRank, .offset = offset, .bytes = bytes};
}

Operation reduceScatter(size_t bytesPerRank, size_t offset, size_t bytes, DataType type) {
  Operation operation = allGather(bytesPerRank, offset, bytes);
  operation.collective = Collective::kReduceScatter;
  operation.type = type;
  return operation;
}

Exercise::Exercise(const Operation& operation, int members, bool inPlace, bool compressible)
    : operation_(operation), inPlace_(inPlace), result_(operation.bytes) {
  std::mt19937_64 random(operation.bytes + members);
  const bool gathers = operation.collective == Collective::kAllGather;
  const size_t count = operation.bytes / bytesOf(operation.type);
  if (gathers) {
    result_ = randomElements(DataType::kUint64, count / 8 + 1, random);
    result_.resize(count);
    return;
  }
  for (int rank = 0; rank < members; ++rank) {
    const bool whole = (members > 16 || compressible) && operation.type == DataType::kFloat16;
    inputs_.push_back(whole ? wholeHalves(count, random) : randomElements(operation.type, count, random));
  }
  result_ = referenceFold({operation.op, operation.type, operation.type}, inputs_);
}

// Where it starts and ends in the window.
std::pair<size_t, size_t> Exercise::blockOf(int rank) const {
  const auto inWindow = [&](size_t at) {
    return std::min<size_t>(at - std::min<size_t>(at, operation_.offset), operation_.bytes);
  };
  return {inWindow(rank * operation_.bytesPerRank), inWindow((rank + 1) * operation_.bytesPerRank)};
}

Desk Exercise::deskOf(int rank) const {
  const size_t stride = operation_.bytes + kMargin;
  Desk desk{Bytes(kMargin + (inPlace_ ? 1 : 2) * stride), kMargin, kMargin + (inPlace_ ? 0 : stride)};
  std::memset(desk.memory.data(), 0xa5, desk.memory.size());
  const auto [begin, end] = blockOf(rank);
  if (operation_.collective == Collective::kAllGather) {
    desk.input += begin;
    std::copy(result_.data() + begin, result_.data() + end, &desk.memory[desk.input]);
  } else {
    std::ranges::copy(inputs_[rank], &desk.memory[desk.input]);
  }
  if (operation_.collective == Collective::kReduceScatter) desk.output += begin;
  return desk;
}

bool Exercise::solvedAt(int rank, const Desk& desk) const {
  Desk expected = deskOf(rank);
  const bool scatters = operation_.collective == Collective::kReduceScatter;
  const auto [begin, end] = scatters ? blockOf(rank) : std::pair<size_t, size_t>(0, result_.size());
  std::copy(result_.data() + begin, result_.data() + end, &expected.memory[expected.output]);
  return std::memcmp(desk.memory.data(), expected.memory.data(), desk.memory.size()) == 0;
}

}  // namespace braid::test
