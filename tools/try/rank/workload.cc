#include "tools/try/rank/workload.h"

#include <algorithm>
#include <cstring>
#include <string_view>

namespace braid::tools::rig {
namespace {

constexpr char kUnwritten = '\xfd';
constexpr size_t kGuardBytes = 256;  // Past the end, to catch an overrun.

char* allocate(size_t bytes, int gpu) {
  char* memory = allocateDeviceMemory(bytes, gpu);
  if (!memory) throw std::runtime_error("cannot allocate the buffers; lower --max-bytes");
  return memory;
}

void expectUnwritten(Type type, const char* elements, size_t begin, size_t end, Mismatch& mismatch) {
  const size_t bytes = traitsOf(type).bytes;
  const std::string unwritten(bytes, kUnwritten);
  for (size_t i = begin; i < end; ++i) {
    const char* element = elements + i * bytes;
    if (std::string_view(element, bytes) == unwritten || mismatch.count++ > 0) continue;
    mismatch = {1, i, elementAt(type, element), elementAt(type, unwritten.data())};
  }
}

}  // namespace

Workload::Workload(const Setup& setup, int gpu)
    : bufferBytes_(setup.bufferBytes + kGuardBytes),
      send_(allocate(bufferBytes_, gpu)),
      receive_(allocate(bufferBytes_, gpu)) {
  for (int index = 0; index < setup.tensors; ++index)
    tensors_.emplace_back(setup.tensorStem + std::to_string(index));
}

Values Workload::valuesOf(const Operation& operation, const Membership& member) const {
  return {operation, member.ranks, salt_,
          operation.inputs == Inputs::kTensor ? &tensors_.at(operation.tensor) : nullptr};
}

Workload::Placement Workload::place(const Operation& operation, const Membership& member) const {
  const size_t all = operation.elements(member.ranks);
  char* const ownBlock = receive_ + member.rank * operation.count * traitsOf(operation.type).bytes;
  if (operation.collective == Collective::kAllGather) {
    return {operation.inPlace ? ownBlock : send_, operation.count, receive_, all};
  }
  char* const input = operation.inPlace ? receive_ : send_;
  if (operation.collective == Collective::kReduceScatter) {
    return {input, all, operation.inPlace ? ownBlock : receive_, operation.count};
  }
  return {input, all, receive_, all};
}

void Workload::prepare(const Operation& operation, const Membership& member, uint32_t salt) {
  salt_ = salt;
  std::memset(hostView(receive_), kUnwritten, operation.bytes(member.ranks) + kGuardBytes);
  const Placement placement = place(operation, member);
  valuesOf(operation, member).write(member.rank, 0, placement.inputs, hostView(placement.input));
}

void Workload::enqueue(const NcclApi& nccl, const Operation& operation, const Membership& member,
                       Stream& stream) const {
  const auto [input, inputs, output, outputs] = place(operation, member);
  const auto [comm, rank, ranks] = member;
  const size_t count = operation.count;
  const size_t blockBytes = count * traitsOf(operation.type).bytes;
  const auto type = static_cast<int>(operation.type);
  const auto reduction = static_cast<int>(operation.reduction);
  switch (operation.collective) {
    case Collective::kAllReduce:
      return nccl.allReduce(input, output, count, type, reduction, comm, &stream);
    case Collective::kAllGather:
      return nccl.allGather(input, output, count, type, comm, &stream);
    case Collective::kReduceScatter:
      return nccl.reduceScatter(input, output, count, type, reduction, comm, &stream);
    case Collective::kBroadcast:
      return nccl.broadcast(input, output, count, type, operation.root, comm, &stream);
    case Collective::kReduce:
      return nccl.reduce(input, output, count, type, reduction, operation.root, comm, &stream);
    case Collective::kAllToAll:
      nccl.groupStart();
      for (int peer = 0; peer < ranks; ++peer) {
        nccl.send(input + peer * blockBytes, count, type, peer, comm, &stream);
        nccl.recv(output + peer * blockBytes, count, type, peer, comm, &stream);
      }
      return nccl.groupEnd();
    case Collective::kSendRecv:
      nccl.groupStart();
      nccl.send(input, count, type, (rank + 1) % ranks, comm, &stream);
      nccl.recv(output, count, type, (rank + ranks - 1) % ranks, comm, &stream);
      return nccl.groupEnd();
  }
}

Mismatch Workload::check(const Operation& operation, const Membership& member) const {
  const char* output = hostView(place(operation, member).output);
  const Values values = valuesOf(operation, member);
  const size_t elementBytes = traitsOf(operation.type).bytes;
  const size_t count = operation.count;
  const size_t ownStart = member.rank * count;
  Mismatch mismatch;

  const auto expect = [&](int source, size_t first, size_t at = 0) {
    values.compare(source, first, count, output + at * elementBytes, at, mismatch);
  };
  const auto expectBlocks = [&](size_t first) {
    for (int peer = 0; peer < member.ranks; ++peer) expect(peer, first, peer * count);
  };
  switch (operation.collective) {
    case Collective::kAllReduce:
      expect(Values::kReduced, 0);
      break;
    case Collective::kAllGather:
      expectBlocks(0);
      break;
    case Collective::kReduceScatter:
      expect(Values::kReduced, ownStart);
      break;
    case Collective::kBroadcast:
      expect(operation.root, 0);
      break;
    case Collective::kReduce:  // Away from the root, the output must stay as it was.
      if (member.rank == operation.root) {
        expect(Values::kReduced, 0);
      } else if (operation.inPlace) {
        expect(member.rank, 0);
      } else {
        expectUnwritten(operation.type, output, 0, count, mismatch);
      }
      break;
    case Collective::kAllToAll:
      expectBlocks(ownStart);
      break;
    case Collective::kSendRecv:
      expect((member.rank + member.ranks - 1) % member.ranks, 0);
      break;
  }
  const size_t end = operation.elements(member.ranks);
  expectUnwritten(operation.type, hostView(receive_), end, end + kGuardBytes / elementBytes, mismatch);
  return mismatch;
}

uint64_t Workload::digest(const Operation& operation, const Membership& member) const {
  const Placement placement = place(operation, member);
  const size_t bytes = placement.outputs * traitsOf(operation.type).bytes;
  return std::hash<std::string_view>()({hostView(placement.output), bytes});
}

}  // namespace braid::tools::rig
