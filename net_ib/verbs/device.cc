#include "net_ib/verbs/device.h"

#include <sys/resource.h>
#include <unistd.h>

#include "plugin/base/os/cores.h"
#include "plugin/base/util/text.h"

namespace braid::verbs {
namespace {

constexpr unsigned kFullAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
// Two rings in each direction, the least that a job opens.
constexpr size_t kMinLockedBytes = 40 << 20;
constexpr size_t kMaxSpareBytes = 128 << 20;
// Each rank counts on sharing the adapter with this many, unless the launcher names more.
constexpr int kMinRanks = 4;
// Verbs cannot be asked for the limit: eRDMA takes 96 bytes and Soft-iWARP 80.
constexpr uint32_t kInlineLadder[] = {192, 96, 64, 0};

}  // namespace

Result<std::shared_ptr<Device>> Device::open(ibv_device* listed, ibv_context* borrowed,
                                             const Settings& settings) {
  auto device = std::make_shared<Device>();
  device->name_ = listed->name;
  device->sysfs_ = listed->ibdev_path;
  device->iwarp_ = listed->transport_type == IBV_TRANSPORT_IWARP;
  device->relaxedOrdering_ = settings.relaxedOrdering != 0 && library().regMrIova2 != nullptr;
  if (borrowed == nullptr) device->ownedContext_.reset(library().openDevice(listed));
  device->context_ = borrowed != nullptr ? borrowed : device->ownedContext_.get();
  if (device->context_ == nullptr) {
    return failure("cannot open it (a container needs /dev/infiniband)", errno);
  }
  if (const int error = library().queryDevice(device->context_, &device->attributes_))
    return failure("cannot query it", error);
  device->events_ = std::make_unique<Events>(device->context_, device->name_);
  device->pd_.reset(library().allocPd(device->context_));
  if (!device->pd_) return failure("cannot allocate a protection domain", errno);

  BRAID_TRY(device->checkMemlock());
  auto scratch = device->pin(1, kFullAccess);  // iWARP writes what it reads, and so needs remote write
  BRAID_TRY(scratch.status());
  device->scratch_ = std::move(*scratch);
  device->avoidSoftIwarpsBadOffset();
  device->probeGpuMemory();
  return device;
}

// CAP_IPC_LOCK lifts the limit, but not from inside a user namespace, so only trying tells.
Status Device::checkMemlock() const {
  rlimit limit{};
  if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur >= kMinLockedBytes) return {};
  if (pin(limit.rlim_cur + 1).ok()) return {};
  return {Blame::kSystem, memlockAdvice(kMinLockedBytes)};
}

// Its provider takes one valid mapping offset, 0x90000, for an error code, so whichever queue the kernel puts
// there cannot be created. One large queue that is never used covers that offset.
void Device::avoidSoftIwarpsBadOffset() {
  constexpr uint32_t kSoftIwarpVendor = 0x626d74;
  constexpr int kEntriesOverOneMebibyte = 32768;
  if (attributes_.vendor_id == kSoftIwarpVendor)
    filler_.reset(library().createCq(context_, kEntriesOverOneMebibyte, nullptr, nullptr, 0));
}

void Device::probeGpuMemory() {
  for (const char* module :
       {"/kernel/mm/memory_peers/nv_mem", "/kernel/mm/memory_peers/nv_mem_nc", "/module/nvidia_peermem"}) {
    peerMemory_ |= access((sysfsRoot() + module + "/version").c_str(), F_OK) == 0;
  }
  peerMemory_ &= !pciPathOf(sysfs_ + "/device").empty();  // a software device has no use for it
  // Only a driver that supports it gets as far as looking at the descriptor.
  if (library().regDmaBuf == nullptr) return;
  errno = 0;
  dmaBuf_ = library().regDmaBuf(pd(), 0, getpagesize(), 0, -1, 0) == nullptr && errno == EBADF;
}

// Only an equal range may share: part of a larger one may have been unmapped since its owner let go.
Result<std::shared_ptr<ibv_mr>> Device::registerMemory(const Memory& memory) {
  const uintptr_t page = getpagesize();
  const auto address = reinterpret_cast<uintptr_t>(memory.data);
  const uintptr_t start = address / page * page;
  const size_t length = (address + memory.size + page - 1) / page * page - start;
  if (length > attributes_.max_mr_size) {
    return Status(Blame::kUsage, format("%s registers at most %llu bytes at once, not %zu", name_.c_str(),
                                        static_cast<unsigned long long>(attributes_.max_mr_size), length));
  }

  const std::lock_guard lock(cacheMutex_);
  std::weak_ptr<ibv_mr>& cached = cache_[{start, length}];
  if (std::shared_ptr<ibv_mr> shared = cached.lock()) return shared;
  ibv_mr* made = registerPages(start, length, memory);
  if (made == nullptr) {
    const int error = errno;
    const bool onGpu = memory.kind == MemoryKind::kGpu;
    return pinningFailure(
        format("%s cannot register %zu bytes of %s", name_.c_str(), length,
               onGpu ? "GPU memory (NCCL_NET_GDR_LEVEL=LOC does without GPU-direct)" : "host memory"),
        error, length);
  }
  std::shared_ptr<ibv_mr> shared(made, Release());
  cached = shared;
  if (cache_.size() > nextPurge_) {
    std::erase_if(cache_, [](const auto& entry) { return entry.second.expired(); });
    nextPurge_ = 2 * cache_.size();
  }
  return shared;
}

ibv_mr* Device::registerPages(uintptr_t start, size_t length, const Memory& memory) const {
  const unsigned access = kFullAccess | (relaxedOrdering_ ? IBV_ACCESS_RELAXED_ORDERING : 0);
  auto* address = reinterpret_cast<void*>(start);
  if (memory.dmaBuf >= 0) {
    errno = EOPNOTSUPP;
    return dmaBuf_ ? library().regDmaBuf(pd(), memory.dmaBufOffset, length, start, memory.dmaBuf,
                                         static_cast<int>(access))
                   : nullptr;
  }
  // This entry point drops the flag where the kernel does not know it.
  if (relaxedOrdering_) return library().regMrIova2(pd(), address, length, start, access);
  return library().regMr(pd(), address, length, kFullAccess);
}

Result<std::unique_ptr<PinnedBuffer>> Device::pin(size_t size, unsigned access) const {
  auto buffer = std::make_unique<PinnedBuffer>(size);
  buffer->mr.reset(library().regMr(pd(), buffer->pages.data(), size, static_cast<int>(access)));
  if (buffer->mr) return buffer;
  const int error = errno;
  return pinningFailure(name_ + " cannot register a buffer", error, size);
}

std::unique_ptr<PinnedBuffer> Device::pinIfSpare(size_t size, unsigned access) {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  // Where the limit is too low to run at all, a privilege has lifted it.
  const size_t max = limit.rlim_cur < kMinLockedBytes ? kMaxSpareBytes
                                                      : std::min<size_t>(kMaxSpareBytes, limit.rlim_cur / 16);
  // Each direction has half, because a sender's buffer is of no use unless its receiver gets one too.
  std::atomic<size_t>& pinned = spareBytesPinned_[(access & IBV_ACCESS_REMOTE_WRITE) != 0 ? 1 : 0];
  if (pinned + size > max / 2) return nullptr;
  try {
    auto buffer = pin(size, access);
    if (!buffer.ok()) return nullptr;
    pinned += (*buffer)->pages.size();
    (*buffer)->budget = &pinned;
    return std::move(*buffer);
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

// A lane has one queue pair, one completion queue and up to two registrations.
Status Device::checkSpareLane() const {
  const int lanes = std::min({attributes_.max_qp, attributes_.max_cq, attributes_.max_mr / 2});
  if (openLanes < lanes / std::max(ranksOnThisHost(), kMinRanks) / 4) return {};
  return {Blame::kSystem,
          format("the rest of the %d queue pairs of %s are kept for new connections", lanes, name_.c_str()),
          Code::kShortage};
}

Result<Owned<ibv_cq>> Device::createCq(int depth) const {
  Owned<ibv_cq> cq(library().createCq(context_, depth, nullptr, nullptr, 0));
  if (cq) return cq;
  const int error = errno;
  return pinningFailure(name_ + " cannot create a completion queue", error);
}

Status Device::createQp(ibv_qp_init_attr& attributes, const std::function<bool(ibv_qp_init_attr&)>& create) {
  int error = 0;
  for (const uint32_t inlineBytes : kInlineLadder) {
    if (inlineBytes > inlineBytes_.load()) continue;
    attributes.cap.max_inline_data = inlineBytes;
    if (ibv_qp_init_attr granted = attributes; create(granted)) {
      inlineBytes_.store(inlineBytes);
      return {};
    }
    error = errno;
  }
  return pinningFailure(
      format("%s cannot create a queue pair (it allows %d)", name_.c_str(), attributes_.max_qp), error);
}

}  // namespace braid::verbs
