#include "net_socket/worker_lanes.h"

#include <atomic>

#include "net_socket/direct_lanes.h"
#include "net_socket/stream_reader.h"
#include "net_socket/stream_writer.h"
#include "plugin/base/net/tcp.h"
#include "plugin/base/net/tcp_health.h"
#include "plugin/base/util/ring.h"

namespace braid::socket {
namespace {

// What a lane shares with the workers. `mutex_` is never held across a system call.
class SharedJob : public WorkerPool::Job {
 public:
  using Job::Job;

 protected:
  void fail(const Status& cause) final {
    const std::lock_guard lock(mutex_);
    failure_ = cause;
    hasNews_.store(true, std::memory_order_relaxed);
  }

  std::mutex mutex_;
  Status failure_;
  std::atomic<bool> hasNews_{false};  // spares polling the lock
};

class WriteJob final : public SharedJob {
 public:
  // Bulk lanes carry no packets, so zero-copy does not apply.
  WriteJob(Fd socket, Compression compression)
      : SharedJob(std::move(socket)), writer_({.compression = compression}) {}

  void countIn(WireCounters& counters) { writer_.countIn(counters); }

  Result<size_t> send(std::span<const Frame> frames, WorkerPool& pool) {
    std::unique_lock lock(mutex_);
    BRAID_TRY(failure_);
    size_t taken = 0;
    for (; taken < frames.size() && !queue_.full(); ++taken) queue_.push(frames[taken]);
    const bool asleep = !std::exchange(scheduled_, true);
    lock.unlock();
    if (asleep) pool.schedule(*this, EPOLLOUT);
    return taken;
  }

  uint64_t settled() const { return written_.load(std::memory_order_acquire); }

  Status poll(LaneSink& /*sink*/, WorkerPool& /*pool*/) {
    if (!hasNews_.load(std::memory_order_relaxed)) return {};
    const std::lock_guard lock(mutex_);
    return failure_;
  }

 private:
  static constexpr uint32_t kDepth = 16;

  uint32_t work(const Fd& socket) override {
    std::array<Frame, kDepth> frames;
    std::unique_lock lock(mutex_);
    const uint32_t count = queue_.size();
    for (uint32_t i = 0; i < count; ++i) frames[i] = queue_[i];
    lock.unlock();

    auto progress = writer_.write(socket, {frames.data(), count});
    if (!progress.ok()) {
      fail(progress.status());
      return 0;
    }
    written_.fetch_add(progress->frames, std::memory_order_release);

    lock.lock();
    for (size_t i = 0; i < progress->frames; ++i) queue_.pop();
    scheduled_ = !queue_.empty();
    return scheduled_ ? uint32_t{EPOLLOUT} : 0;
  }

  StreamWriter writer_;
  Ring<Frame, kDepth> queue_;
  bool scheduled_ = false;
  std::atomic<uint64_t> written_{0};
};

// Places chunks on a worker and keeps the news for the polling thread.
class ReadJob final : public SharedJob, private LaneSink {
 public:
  using SharedJob::SharedJob;

  Result<size_t> send(std::span<const Frame> /*frames*/, WorkerPool& /*pool*/) { return wrongDirection(); }
  uint64_t settled() const { return 0; }
  void countIn(WireCounters& counters) { reader_.countIn(counters); }

  Status poll(LaneSink& sink, WorkerPool& pool) {
    if (sink_.load(std::memory_order_relaxed) == nullptr) {
      sink_.store(&sink);
      pool.schedule(*this, EPOLLIN);
    }
    if (!hasNews_.load(std::memory_order_relaxed)) return {};
    const std::lock_guard lock(mutex_);
    hasNews_.store(false, std::memory_order_relaxed);
    for (; !landed_.empty(); landed_.pop())
      BRAID_TRY(sink.chunkLanded(landed_.front().slot, landed_.front().size));
    return failure_;
  }

 private:
  struct Landing {
    uint16_t slot;
    uint32_t size;
  };

  uint32_t work(const Fd& socket) override {
    const auto moved = reader_.read(socket, *this);
    if (moved.ok()) return EPOLLIN;
    fail(moved.status());
    return 0;
  }

  bool wantsMore() const override { return true; }
  Result<std::byte*> placePacket(const Label& /*label*/, uint32_t /*size*/) override {
    return malformed("a packet on a bulk stream");
  }
  Status packetLanded(const Label& /*label*/, uint32_t /*size*/) override { return {}; }

  std::byte* locateChunk(uint16_t slot, uint32_t offset, uint32_t size) override {
    return sink_.load()->locateChunk(slot, offset, size);
  }

  // A message's chunks follow each other on a stream, so there is at most one entry for each open buffer.
  Status chunkLanded(uint16_t slot, uint32_t size) override {
    const std::lock_guard lock(mutex_);
    if (!landed_.empty() && landed_[landed_.size() - 1].slot == slot) {
      landed_[landed_.size() - 1].size += size;
    } else {
      if (landed_.full()) return malformed("more chunks than granted buffers");
      landed_.push({slot, size});
    }
    hasNews_.store(true, std::memory_order_relaxed);
    return {};
  }

  StreamReader reader_;
  std::atomic<LaneSink*> sink_{nullptr};
  Ring<Landing, kMaxSlots> landed_;
};

// A worker may hold the job a moment longer than the lane lives.
template <class JobType>
class WorkerLane final : public Lane {
 public:
  WorkerLane(std::shared_ptr<JobType> job, WorkerPool& pool) : pool_(pool), job_(std::move(job)) {
    pool_.add(job_);
  }
  ~WorkerLane() override { pool_.remove(*job_); }

  Result<size_t> send(std::span<const Frame> frames) override { return job_->send(frames, pool_); }
  uint64_t settled() override { return job_->settled(); }
  void countIn(WireCounters& counters) override { job_->countIn(counters); }
  Status poll(LaneSink& sink) override { return job_->poll(sink, pool_); }
  Health health(Attention attention, Time /*now*/) override {
    return keepalive_.health(job_->socket(), attention == Attention::kProbing);
  }
  void abandon() override { tcp::resetOnClose(job_->socket()); }
  uint32_t retransmits() override { return tcp::retransmits(job_->socket()); }

 private:
  WorkerPool& pool_;
  std::shared_ptr<JobType> job_;
  tcp::Keepalive keepalive_;
};

}  // namespace

std::unique_ptr<Lane> workerWritingLane(Fd socket, Compression compression, WorkerPool& pool) {
  return std::make_unique<WorkerLane<WriteJob>>(std::make_shared<WriteJob>(std::move(socket), compression),
                                                pool);
}

std::unique_ptr<Lane> workerReadingLane(Fd socket, WorkerPool& pool) {
  return std::make_unique<WorkerLane<ReadJob>>(std::make_shared<ReadJob>(std::move(socket)), pool);
}

}  // namespace braid::socket
