#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>

#include "plugin/base/os/epoll.h"

namespace braid::socket {

// The process's threads for bulk streams. Any worker serves any stream that is ready, and sleeps otherwise.
class WorkerPool {
 public:
  // A socket and what to do when it is ready.
  class Job {
   public:
    explicit Job(Fd socket) : socket_(std::move(socket)) {}
    virtual ~Job() = default;

    // Open until remove().
    const Fd& socket() const { return socket_; }

   protected:
    // Does a bounded piece of work. Gives the epoll events to wait for next, or 0 to wait for schedule().
    virtual uint32_t work(const Fd& socket) = 0;
    virtual void fail(const Status& cause) = 0;

   private:
    friend WorkerPool;
    std::mutex working_;
    Fd socket_;
    uint64_t id_ = 0;
  };

  // Grows the pool to this many threads. New ones run near the NIC with this path in sysfs. False if it has
  // none.
  bool start(int threads, const std::string& nicPath);

  void add(const std::shared_ptr<Job>& job);
  // Runs the job once its socket has these events.
  void schedule(Job& job, uint32_t events);
  // Closes the job's socket. On return no worker is in the job, and none will be.
  void remove(Job& job);

 private:
  void serveOne();

  Epoll epoll_;
  std::mutex mutex_;
  int threads_ = 0;
  uint64_t lastId_ = 0;
  std::unordered_map<uint64_t, std::shared_ptr<Job>> jobs_;
};

}  // namespace braid::socket
