#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace braid {

// Work for the background thread that should not wait for the next tick.
class Task : public std::enable_shared_from_this<Task> {
 public:
  virtual ~Task() = default;
  // True asks for another run in a moment.
  virtual bool run() = 0;

 private:
  friend class WorkQueue;
  friend class DialScheduler;

  std::atomic<bool> queued_{false};
  std::atomic<bool> waitsToDial_{false};
};

// Its calls are safe from any thread.
class WorkQueue {
 public:
  explicit WorkQueue(std::function<void()> wakeThread = [] {}) : wakeThread_(std::move(wakeThread)) {}

  void add(Task& task) {
    if (enqueue(task)) wakeThread_();
  }

  // For a task that has waited to dial. The caller may hold a lock that the task's end would take.
  void addWaiter(const std::weak_ptr<Task>& task) {
    std::unique_lock lock(mutex_);
    waiters_.push_back(task);
    lock.unlock();
    wakeThread_();
  }

  // For the background thread.
  void run(Task& task) {
    if (task.run()) enqueue(task);
  }

  // Runs each task once. True if some want another run.
  bool runAll() {
    std::unique_lock lock(mutex_);
    const std::vector<std::weak_ptr<Task>> tasks = std::exchange(tasks_, {});
    const std::vector<std::weak_ptr<Task>> waiters = std::exchange(waiters_, {});
    lock.unlock();
    for (const auto& entry : waiters) {
      const std::shared_ptr<Task> task = entry.lock();
      if (!task) continue;
      task->waitsToDial_ = false;
      run(*task);
    }
    for (const auto& entry : tasks) {
      const std::shared_ptr<Task> task = entry.lock();
      if (!task) continue;
      task->queued_ = false;
      run(*task);
    }
    lock.lock();
    return !tasks_.empty() || !waiters_.empty();
  }

 private:
  bool enqueue(Task& task) {
    if (task.queued_.exchange(true)) return false;
    const std::lock_guard lock(mutex_);
    tasks_.push_back(task.weak_from_this());
    return true;
  }

  const std::function<void()> wakeThread_;
  std::mutex mutex_;
  std::vector<std::weak_ptr<Task>> tasks_;
  std::vector<std::weak_ptr<Task>> waiters_;
};

}  // namespace braid
