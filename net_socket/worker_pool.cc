#include "net_socket/worker_pool.h"

#include <array>

#include "plugin/base/os/cores.h"
#include "plugin/base/util/log.h"

namespace braid::socket {

bool WorkerPool::start(int threads, const std::string& nicPath) {
  const std::lock_guard lock(mutex_);
  for (; threads_ < threads && epoll_.status().ok(); ++threads_) {
    auto serve = [this, nicPath, placed = false]() mutable {
      if (!std::exchange(placed, true)) runNear(nicPath);
      serveOne();
    };
    if (const Status status = startThread("braid worker", serve); !status.ok()) {
      log::detail(status.message());
      break;
    }
  }
  return threads_ > 0;
}

void WorkerPool::add(const std::shared_ptr<Job>& job) {
  const std::lock_guard lock(mutex_);
  job->id_ = ++lastId_;
  jobs_.emplace(job->id_, job);
}

void WorkerPool::schedule(Job& job, uint32_t events) {
  const Status status = epoll_.watch(job.socket_.get(), events | EPOLLONESHOT, job.id_);
  if (!status.ok()) job.fail(status);
}

void WorkerPool::remove(Job& job) {
  {
    const std::lock_guard lock(mutex_);
    jobs_.erase(job.id_);
  }
  const std::lock_guard working(job.working_);
  epoll_.forget(job.socket_.get());
  job.socket_.close();
}

void WorkerPool::serveOne() {
  std::array<epoll_event, 1> room;  // a second ready stream is for another worker
  if (epoll_.wait(room, -1).empty()) return;
  std::shared_ptr<Job> job;
  {
    const std::lock_guard lock(mutex_);
    const auto found = jobs_.find(uint64_t{room[0].data.u64});
    if (found == jobs_.end()) return;
    job = found->second;
  }
  const std::lock_guard working(job->working_);
  if (!job->socket_) return;
  try {
    if (const uint32_t events = job->work(job->socket_)) schedule(*job, events);
  } catch (const std::bad_alloc&) {
    job->fail({Blame::kSystem, "a worker is out of memory; check ulimit -v and vm.max_map_count"});
  }
}

}  // namespace braid::socket
