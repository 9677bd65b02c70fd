#include "tools/try/rank/workload.h"

#include <algorithm>
#include <bit>

#include "tools/try/kernel/functions.h"

namespace braid::tools::rig {
namespace {

constexpr float kUnwritten = -1;
constexpr size_t kGuardElements = 64;  // Past the end, to catch an overrun.

// Inputs are whole numbers that differ by rank, position and salt. They are small enough that a sum over the
// ranks is exact in any order, and linear in the rank so that it costs no loop.
class Values {
 public:
  explicit Values(uint32_t salt) : salt_(salt) {}

  float of(int rank, size_t index) const { return combine(1, rank + 1, index); }
  float sum(int ranks, size_t index) const { return combine(ranks, ranks * (ranks + 1) / 2, index); }

 private:
  float combine(int bases, int slopes, size_t index) const {
    uint32_t hash = (static_cast<uint32_t>(index) + salt_) * 0x9e3779b1U;
    hash ^= hash >> 15;
    const auto base = static_cast<int>(hash & 0xffff);
    const auto slope = static_cast<int>(hash >> 22) + 1;
    return static_cast<float>(bases * base + slopes * slope);
  }

  uint32_t salt_;
};

template <class Expected>
void compare(const float* output, size_t begin, size_t end, Mismatch& mismatch, const Expected& expected) {
  for (size_t i = begin; i < end; ++i) {
    if (std::bit_cast<uint32_t>(output[i]) == std::bit_cast<uint32_t>(expected(i))) continue;
    if (mismatch.count++ == 0) mismatch = {1, i, output[i], expected(i)};
  }
}

float* allocate(size_t bytes, int gpu) {
  char* memory = allocateDeviceMemory(bytes, gpu);
  if (!memory) throw std::runtime_error("cannot allocate the buffers; lower --max-bytes");
  return reinterpret_cast<float*>(memory);
}

}  // namespace

Workload::Workload(size_t bytes, int gpu)
    : bufferBytes_(bytes + kGuardElements * sizeof(float)),
      send_(allocate(bufferBytes_, gpu)),
      receive_(allocate(bufferBytes_, gpu)) {}

Workload::Placement Workload::place(const Operation& operation, const Membership& member) const {
  const size_t all = operation.elements(member.ranks);
  float* const ownBlock = receive_ + member.rank * operation.count;
  if (operation.collective == Collective::kAllGather) {
    return {operation.inPlace ? ownBlock : send_, operation.count, receive_, all};
  }
  float* const input = operation.inPlace ? receive_ : send_;
  if (operation.collective == Collective::kReduceScatter) {
    return {input, all, operation.inPlace ? ownBlock : receive_, operation.count};
  }
  return {input, all, receive_, all};
}

void Workload::prepare(const Operation& operation, const Membership& member) {
  salt_ += 0x85ebca6bU;
  std::fill_n(hostView<float>(receive_), operation.elements(member.ranks) + kGuardElements, kUnwritten);
  const Placement placement = place(operation, member);
  const Values values(salt_);
  float* input = hostView<float>(placement.input);
  for (size_t i = 0; i < placement.inputs; ++i) input[i] = values.of(member.rank, i);
}

void Workload::enqueue(const NcclApi& nccl, const Operation& operation, const Membership& member,
                       Stream& stream) const {
  const auto [input, inputs, output, outputs] = place(operation, member);
  const auto [comm, rank, ranks] = member;
  const size_t count = operation.count;
  switch (operation.collective) {
    case Collective::kAllReduce:
      return nccl.allReduce(input, output, count, kNcclFloat, kNcclSum, comm, &stream);
    case Collective::kAllGather:
      return nccl.allGather(input, output, count, kNcclFloat, comm, &stream);
    case Collective::kReduceScatter:
      return nccl.reduceScatter(input, output, count, kNcclFloat, kNcclSum, comm, &stream);
    case Collective::kBroadcast:
      return nccl.broadcast(input, output, count, kNcclFloat, operation.root, comm, &stream);
    case Collective::kReduce:
      return nccl.reduce(input, output, count, kNcclFloat, kNcclSum, operation.root, comm, &stream);
    case Collective::kAllToAll:
      nccl.groupStart();
      for (int peer = 0; peer < ranks; ++peer) {
        nccl.send(input + peer * count, count, kNcclFloat, peer, comm, &stream);
        nccl.recv(output + peer * count, count, kNcclFloat, peer, comm, &stream);
      }
      return nccl.groupEnd();
    case Collective::kSendRecv:
      nccl.groupStart();
      nccl.send(input, count, kNcclFloat, (rank + 1) % ranks, comm, &stream);
      nccl.recv(output, count, kNcclFloat, (rank + ranks - 1) % ranks, comm, &stream);
      return nccl.groupEnd();
  }
}

Mismatch Workload::check(const Operation& operation, const Membership& member) const {
  const Placement placement = place(operation, member);
  const float* output = hostView<float>(placement.output);
  const Values values(salt_);
  const size_t count = operation.count;
  const size_t ownStart = member.rank * count;
  Mismatch mismatch;

  const auto expectAll = [&](const auto& expected) {
    compare(output, 0, placement.outputs, mismatch, expected);
  };
  const auto expectBlocks = [&](size_t firstIndex) {
    for (int peer = 0; peer < member.ranks; ++peer) {
      const size_t start = peer * count;
      compare(output, start, start + count, mismatch,
              [&](size_t i) { return values.of(peer, firstIndex + i - start); });
    }
  };
  const auto sum = [&](size_t i) { return values.sum(member.ranks, i); };
  const auto unwritten = [](size_t) { return kUnwritten; };
  const auto copyOf = [&](int rank) { return [&values, rank](size_t i) { return values.of(rank, i); }; };

  switch (operation.collective) {
    case Collective::kAllReduce:
      expectAll(sum);
      break;
    case Collective::kAllGather:
      expectBlocks(0);
      break;
    case Collective::kReduceScatter:
      expectAll([&](size_t i) { return sum(ownStart + i); });
      break;
    case Collective::kBroadcast:
      expectAll(copyOf(operation.root));
      break;
    case Collective::kReduce:  // Away from the root, the output must stay as it was.
      if (member.rank == operation.root) {
        expectAll(sum);
      } else if (operation.inPlace) {
        expectAll(copyOf(member.rank));
      } else {
        expectAll(unwritten);
      }
      break;
    case Collective::kAllToAll:
      expectBlocks(ownStart);
      break;
    case Collective::kSendRecv:
      expectAll(copyOf((member.rank + member.ranks - 1) % member.ranks));
      break;
  }
  const size_t end = operation.elements(member.ranks);
  compare(hostView<float>(receive_), end, end + kGuardElements, mismatch, unwritten);
  return mismatch;
}

}  // namespace braid::tools::rig
