#pragma once

#include <deque>
#include <list>

#include "plugin/core/connect/dial.h"
#include "plugin/core/work_queue.h"

namespace braid {

enum class Pace : uint8_t {
  kConnect,     // NCCL waits for a new connection
  kUrgent,      // a connection has no lanes, or silent ones
  kBackground,  // it works without this one
};

// The pause after this many failures in a row.
Duration backoffFor(Pace pace, uint32_t failures);

// Says when a path to one peer may be dialed, and remembers how its dials went. A path that works takes many
// at a time. One that fails takes a single probe after each backoff, whose outcome counts for all
// connections. Its calls are safe from any thread.
class DialScheduler {
  struct Record;

 public:
  // Held for as long as a dial goes on.
  class Permit {
   public:
    Permit(DialScheduler& scheduler, Record& record);
    Permit(const Permit&) = delete;
    ~Permit();

    void succeeded(Duration roundTrip);
    void failed(const Status& cause, bool refused, Time now);
    // The peer's host has long since taken the dial.
    void waitsForProcess(Time now);
    // After failed(): whether the dial may go on beside fresh ones. One on each path may.
    bool keepAsSlow();
    Duration roundTrip() const;

   private:
    DialScheduler& scheduler_;
    Record& record_;
    const uint32_t failuresAtStart_;
    bool slow_ = false;
  };

  struct Admission {
    std::unique_ptr<Permit> permit;
    Status failure;      // the path's last, if it is failing
    bool waits = false;  // without a permit: the path works, and its turn will come
  };

  explicit DialScheduler(WorkQueue& work) : work_(work) {}

  // A connect's `first` dial is always admitted, being the socket that stock NCCL would open. A task that
  // has to wait is run when its turn comes.
  Admission admit(const Path& path, DialRequest::Purpose purpose, Pace pace, bool first, Task* task,
                  Time now);

  // The peer's host is there and its process is not answering: stopped, or starved of CPU.
  bool peerIsSlow(Time now) const;
  // When a dial to one of these addresses was last refused, unless one has done otherwise since.
  std::optional<Time> refusedAt(std::span<const IpAddress> addresses) const;

 private:
  struct Record {
    Route route;
    uint32_t pair = 0;
    bool forRequests = false;
    uint32_t dials = 0;  // under way, apart from the slow one
    bool hasSlowDial = false;
    uint32_t failures = 0;  // in a row
    Status failure;
    bool refused = false;
    Time failedAt{};
    Time admittedAt{};
    Duration roundTrip{};
  };

  Record& recordOf(const Path& path, bool forRequests);
  void wakeNext();

  WorkQueue& work_;
  mutable std::mutex mutex_;
  std::list<Record> records_;
  std::deque<std::weak_ptr<Task>> waiting_;
  Time slowAt_{};
};

}  // namespace braid
