#include "plugin/collnet/schedule/operation.h"

#include <cinttypes>

#include "plugin/base/util/text.h"

namespace braid::collnet {
namespace {

constexpr size_t kCutBytes = 128;
constexpr uint64_t kMaxBytesPerRank = uint64_t{1} << 48;

Range blocksOf(const Operation& operation, Team team) {
  const auto inWindow = [&](uint64_t rank) {
    return std::clamp(rank * operation.bytesPerRank, operation.offset, operation.offset + operation.bytes) -
           operation.offset;
  };
  return {inWindow(team.first), inWindow(team.first + team.size)};
}

bool hasKnownReduction(const Operation& operation) {
  return canReduce(static_cast<int>(operation.type), static_cast<int>(operation.op));
}

std::string reductionText(const Operation& operation) {
  constexpr const char* kOperators[] = {"sum", "product", "max", "min"};
  constexpr const char* kTypes[] = {"int8",   "uint8", "int32", "uint32", "int64",
                                    "uint64", "fp16",  "fp32",  "fp64",   "bf16"};
  if (!hasKnownReduction(operation)) return "unknown reduction";
  return format("%s of %s", kOperators[static_cast<int>(operation.op)],
                kTypes[static_cast<int>(operation.type)]);
}

}  // namespace

Range Range::share(size_t index, size_t count) const {
  const size_t units = (size() + kCutBytes - 1) / kCutBytes;
  const auto cut = [&](size_t at) { return std::min(end, begin + units * at / count * kCutBytes); };
  return {cut(index), cut(index + 1)};
}

Status Operation::check(int members) const {
  const auto refuse = [&](const std::string& why) { return Status(Blame::kUsage, text() + " " + why); };
  if (collective < Collective::kAllReduce || collective > Collective::kReduceScatter ||
      !hasKnownReduction(*this)) {
    return refuse("is not supported");
  }
  if (bytes > kMaxOperationBytes)
    return refuse(format("is over the limit of %" PRIu64 " bytes", kMaxOperationBytes));
  if ((bytes | offset | bytesPerRank) % bytesOf(type) != 0) return refuse("would split an element");
  const uint64_t whole = bytesPerRank * members;
  if (collective != Collective::kAllReduce &&
      (bytesPerRank > kMaxBytesPerRank || offset > whole || bytes > whole - offset)) {
    return refuse(format("reaches beyond the blocks of %d members", members));
  }
  return {};
}

std::string Operation::text() const {
  const std::string window =
      format("%" PRIu64 " bytes from %" PRIu64 " in blocks of %" PRIu64, bytes, offset, bytesPerRank);
  switch (collective) {
    case Collective::kAllReduce:
      return format("an all-reduce (%s, %" PRIu64 " bytes)", reductionText(*this).c_str(), bytes);
    case Collective::kAllGather:
      return "an all-gather (" + window + ")";
    case Collective::kReduceScatter:
      return "a reduce-scatter (" + reductionText(*this) + ", " + window + ")";
    case Collective::kLeave:
      return "the closing of its communicator";
  }
  return "an unknown operation";
}

Range Operation::suppliedBy(Team team) const {
  return collective == Collective::kAllGather ? blocksOf(*this, team) : Range{0, bytes};
}

Range Operation::wantedBy(Team team) const {
  return collective == Collective::kReduceScatter ? blocksOf(*this, team) : Range{0, bytes};
}

}  // namespace braid::collnet
