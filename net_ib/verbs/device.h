#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>

#include "net_ib/verbs/events.h"
#include "plugin/base/os/pages.h"
#include "plugin/transport/rail.h"

namespace braid::verbs {

inline constexpr unsigned kPeerMayWrite = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;

// Host memory of Braid's own that the NIC may use.
struct PinnedBuffer {
  explicit PinnedBuffer(size_t size) : pages(size) {}
  ~PinnedBuffer() {
    if (budget != nullptr) *budget -= pages.size();
  }

  ibv_sge sge(size_t offset, uint32_t length) const {
    return {reinterpret_cast<uintptr_t>(pages.data() + offset), length, mr->lkey};
  }
  Window window() const { return {reinterpret_cast<uintptr_t>(pages.data()), mr->rkey}; }

  Pages pages;
  Owned<ibv_mr> mr;
  std::atomic<size_t>* budget = nullptr;  // that counts it
};

// One adapter: its one context and protection domain in this process, and its registrations.
// Its calls are safe from any thread, and the data path takes none of its locks.
class Device {
 public:
  // `borrowed` is a context that librdmacm owns, or null to open one.
  static Result<std::shared_ptr<Device>> open(ibv_device* listed, ibv_context* borrowed,
                                              const Settings& settings);

  const std::string& name() const { return name_; }
  const std::string& sysfs() const { return sysfs_; }
  ibv_context* context() const { return context_; }
  ibv_pd* pd() const { return pd_.get(); }
  const ibv_device_attr& attributes() const { return attributes_; }
  Events& events() const { return *events_; }
  bool isIwarp() const { return iwarp_; }
  bool hasPeerMemory() const { return peerMemory_; }
  bool hasDmaBuf() const { return dmaBuf_; }

  // A few bytes that anyone may read into or out of. Their contents mean nothing.
  ibv_sge scratch() const { return scratch_->sge(0, 1); }
  Window scratchWindow() const { return scratch_->window(); }

  // Equal ranges share one registration, which ends with its last user.
  Result<std::shared_ptr<ibv_mr>> registerMemory(const Memory& memory);
  Result<std::unique_ptr<PinnedBuffer>> pin(size_t size, unsigned access = IBV_ACCESS_LOCAL_WRITE) const;
  // For what a lane can do without. Null if that could leave too little for NCCL's buffers.
  std::unique_ptr<PinnedBuffer> pinIfSpare(size_t size, unsigned access = IBV_ACCESS_LOCAL_WRITE);
  // Fails if a further bulk lane could leave too little for the connections of this host's ranks.
  Status checkSpareLane() const;

  Result<Owned<ibv_cq>> createCq(int depth) const;
  // Calls `create` with less and less inline room until the device agrees. `attributes` then has that room.
  Status createQp(ibv_qp_init_attr& attributes, const std::function<bool(ibv_qp_init_attr&)>& create);

  std::atomic<int> openLanes{0};

 private:
  Status checkMemlock() const;
  void avoidSoftIwarpsBadOffset();
  void probeGpuMemory();
  ibv_mr* registerPages(uintptr_t start, size_t length, const Memory& memory) const;

  std::string name_;
  std::string sysfs_;
  Owned<ibv_context> ownedContext_;
  ibv_context* context_ = nullptr;
  std::unique_ptr<Events> events_;
  Owned<ibv_pd> pd_;
  ibv_device_attr attributes_{};
  bool iwarp_ = false;
  bool relaxedOrdering_ = false;
  bool peerMemory_ = false;
  bool dmaBuf_ = false;
  std::unique_ptr<PinnedBuffer> scratch_;
  Owned<ibv_cq> filler_;
  std::array<std::atomic<size_t>, 2> spareBytesPinned_{};  // for sending and for receiving
  std::atomic<uint32_t> inlineBytes_{UINT32_MAX};

  std::mutex cacheMutex_;
  std::map<std::pair<uintptr_t, size_t>, std::weak_ptr<ibv_mr>> cache_;
  size_t nextPurge_ = 0;
};

}  // namespace braid::verbs
