// One member's side of a CollNet group. Its calls are safe from any thread.
#pragma once

#include <mutex>

#include "plugin/base/os/fd.h"
#include "plugin/base/os/process.h"
#include "plugin/base/util/pool.h"
#include "plugin/collnet/engine.h"

namespace braid::collnet {

class Group;

// What NCCL holds between posting an operation and seeing it done.
struct Call {
  Group* group = nullptr;
  Operation operation;
  Buffers buffers;
  size_t nextBegin = 0;
  uint32_t openSlices = 0;
};

// The start of a member's input or output: of its own block's overlap with the window, if it has only that.
struct Operand {
  void* data;
  const Registration* registration;
};

// What set-up has made.
struct Membership {
  int members;
  int rank;
  bool usesReducers;
  std::unique_ptr<Site> site;
  std::unique_ptr<Schedule> schedule;
  std::unique_ptr<Engine> engine;
  std::vector<Fd> admissions;  // reducers that still wait for others see by these that this one is alive
};

class Group {
 public:
  explicit Group(Membership membership) : own_(std::move(membership)) {}
  ~Group();

  bool inherited() const { return mark_.inherited(); }

  Result<Registration> registerMemory(std::span<std::byte> memory);
  // On return nothing touches the memory. An operation still open on it fails the group.
  void withdraw(const Registration* registration);

  // Null means that all calls are in use. Nothing leaves before a test, so that calls can share messages.
  Result<Call*> post(const Operation& operation, Operand input, Operand output);
  // True once, when the call is done and no other member needs more of this one for it.
  Result<bool> test(Call& call);
  // For a call that cannot be posted: the others must not wait for it.
  Status refuse(const Status& cause);

 private:
  static constexpr uint32_t kMaxCalls = 256;

  void startSlices();
  void fail(const Status& cause);
  Status reportFailure();

  Membership own_;
  const ProcessMark mark_;
  std::mutex mutex_;
  Pool<Call, kMaxCalls> calls_;
  Ring<Call*, kMaxCalls> waiting_;
  Status failure_;
  bool failureReported_ = false;
  uint64_t operations_ = 0;
  uint64_t bytes_ = 0;
};

}  // namespace braid::collnet
