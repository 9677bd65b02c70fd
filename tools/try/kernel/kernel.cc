#include "tools/try/kernel/kernel.h"

#include <bit>

#include "tools/try/fatal.h"

namespace braid::tools::rig {
namespace {

enum WorkType { kSendRecvWork, kCollectiveWork, kRegisteredCollectiveWork };
enum WorkStorage { kInArguments, kInFifo };

size_t itemBytes(const KernelLayout& layout, int type) {
  switch (type) {
    case kSendRecvWork:
      return layout.p2p.bytes;
    case kCollectiveWork:
      return layout.coll.bytes;
    case kRegisteredCollectiveWork:
      return layout.coll.registeredBytes;
    default:
      fatal("NCCL launched a kind of work that is not played");
  }
}

// Steps that run side by side are done when all are, and have moved if any has.
template <class Parts, class Step>
Progress advanceAll(Parts& parts, const Step& step) {
  bool done = true, moved = false;
  for (auto& part : parts) {
    const Progress progress = step(part);
    done &= progress == Progress::kDone;
    moved |= progress == Progress::kMoved;
  }
  if (done) return Progress::kDone;
  return moved ? Progress::kMoved : Progress::kWaiting;
}

}  // namespace

Kernel::Kernel(const Program& program, std::vector<char> arguments)
    : program_(program), arguments_(std::move(arguments)) {}

Progress Kernel::advance() {
  if (!comm_) begin();
  if (__atomic_load_n(abortFlag_, __ATOMIC_ACQUIRE) != 0) return Progress::kDone;
  return advanceAll(channels_, [&](Channel& channel) { return advance(channel); });
}

// Not at the launch: copies earlier in the stream may still be filling the communicator.
void Kernel::begin() {
  const KernelLayout& layout = program_.layout;
  comm_ = layout.args.comm.target(arguments_.data());
  abortFlag_ = layout.comm.abortFlag.target<uint32_t>(comm_);

  // Each channel's first batch follows the arguments, in the order of the mask.
  const char* batch = arguments_.data() + layout.args.bytes;
  played_.channels = layout.args.channelMask.of(arguments_.data());
  for (uint64_t mask = played_.channels; mask != 0; mask &= mask - 1) {
    const int id = std::countr_zero(mask);
    channels_.push_back({Planner(layout, comm_, id), WorkStamps(layout, comm_, id), readWork(id, batch)});
    batch += layout.batch.bytes;
  }
}

std::vector<Kernel::Work> Kernel::readWork(int channelId, const char* batch) const {
  const KernelLayout& layout = program_.layout;
  std::vector<Work> work;
  uint32_t consumed = 0;
  for (bool joins = false;;) {
    const auto function = program_.functions.find(layout.batch.funcId.intOf(batch));
    if (function == program_.functions.end()) fatal("NCCL launched a function that is not in its table");
    const int type = layout.batch.workType.intOf(batch);
    const size_t bytes = itemBytes(layout, type);
    for (uint64_t items = layout.batch.offsetBitset.of(batch); items != 0; items &= items - 1) {
      const uint32_t offset = layout.batch.offsetBase.of(batch) + std::countr_zero(items) * bytes;
      work.push_back({function->second, readItem(offset, bytes), joins && type == kSendRecvWork});
      consumed = offset + bytes;
      joins = true;
    }
    const size_t jump = layout.batch.nextJump.of(batch);
    if (jump == 0) break;
    joins = layout.batch.nextExtends.of(batch) != 0;
    batch += jump * layout.batch.bytes;
  }

  // Up to 2.26, NCCL reuses its work FIFO only as far as each channel says that it has read.
  auto* counters = layout.comm.workConsumed.target<uint32_t>(comm_);
  if (counters && layout.args.workStorageType.of(arguments_.data()) == kInFifo) {
    __atomic_store_n(&counters[channelId], consumed, __ATOMIC_RELEASE);
  }
  return work;
}

std::vector<char> Kernel::readItem(uint32_t offset, size_t bytes) const {
  const auto& args = program_.layout.args;
  const char* arguments = arguments_.data();
  if (args.workStorageType.of(arguments) == kInArguments)
    return {arguments + offset, arguments + offset + bytes};

  // An item may wrap around the end of the FIFO.
  const char* fifo = args.workBuf.target(arguments);
  const size_t mask = args.workMask.of(arguments);
  std::vector<char> item(bytes);
  for (size_t i = 0; i < bytes; ++i) item[i] = fifo[(offset + i) & mask];
  return item;
}

void Kernel::planNext(Channel& channel) {
  channel.lanes.clear();
  do {
    const Work& work = channel.work[channel.nextWork];
    channel.stamps.start(work.item.data(), work.isSendRecv(), channel.nextWork++ - channel.completedWork);
    played_.functions |= work.isSendRecv()
                             ? channel.planner.planSendRecv(work.item.data(), channel.lanes)
                             : channel.planner.planCollective(work.function, work.item.data(), channel.lanes);
  } while (channel.nextWork < channel.work.size() && channel.work[channel.nextWork].joinsPrevious);
}

Progress Kernel::advance(Channel& channel) {
  const Progress progress = advanceAll(channel.lanes, [](Lane& lane) { return lane.advance(); });
  if (progress != Progress::kDone) return progress;
  for (; channel.completedWork < channel.nextWork; ++channel.completedWork) {
    const Work& work = channel.work[channel.completedWork];
    channel.stamps.complete(work.item.data(), work.isSendRecv());
  }
  if (channel.nextWork == channel.work.size()) return progress;
  planNext(channel);
  return Progress::kMoved;
}

}  // namespace braid::tools::rig
