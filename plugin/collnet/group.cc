#include "plugin/collnet/group.h"

#include <cinttypes>

#include "plugin/base/util/log.h"
#include "plugin/base/util/text.h"
#include "plugin/collnet/final_message.h"

namespace braid::collnet {

Group::~Group() {
  log::detail(format("CollNet did %" PRIu64 " operations, %" PRIu64 " bytes, %s", operations_, bytes_,
                     own_.usesReducers ? "through reducers" : "among peers"));
  Engine& engine = *own_.engine;
  if (!failure_.ok() || !own_.usesReducers || !engine.idle()) return;
  engine.leave();
  flushFinalMessage([&] { return !engine.advance().ok() || engine.idle(); });
}

Result<Registration> Group::registerMemory(std::span<std::byte> memory) {
  const std::lock_guard lock(mutex_);
  return own_.engine->registerMemory(memory);
}

void Group::withdraw(const Registration* registration) {
  const std::lock_guard lock(mutex_);
  const bool inUse = std::ranges::any_of(calls_.all(), [&](const Call& call) {
    return call.openSlices > 0 && (call.buffers.input.registration == registration ||
                                   call.buffers.output.registration == registration);
  });
  if (inUse) fail({Blame::kPeer, "aborted: memory was deregistered with an operation open"});
}

Result<Call*> Group::post(const Operation& operation, Operand input, Operand output) {
  if (const Status status = operation.check(own_.members); !status.ok()) return refuse(status);
  const std::lock_guard lock(mutex_);
  if (!failure_.ok()) return reportFailure();
  Call* call = calls_.take();
  if (call == nullptr) return call;
  const Team self{own_.rank, 1};
  const size_t sliceBytes = own_.schedule->sliceBytes();
  *call = {.group = this,
           .operation = operation,
           .buffers = {{operation.suppliedBy(self), static_cast<std::byte*>(input.data), input.registration},
                       {operation.wantedBy(self), static_cast<std::byte*>(output.data), output.registration}},
           .openSlices = std::max<uint32_t>(1, (operation.bytes + sliceBytes - 1) / sliceBytes)};
  waiting_.push(call);
  return call;
}

Result<bool> Group::test(Call& call) {
  const std::lock_guard lock(mutex_);
  if (call.openSlices > 0 && failure_.ok()) {
    startSlices();
    if (const Status status = own_.engine->advance(); !status.ok()) fail(status);
  }
  if (call.openSlices > 0) return failure_.ok() ? Result<bool>(false) : reportFailure();
  ++operations_;
  bytes_ += call.operation.bytes;
  calls_.giveBack(&call);
  return true;
}

Status Group::refuse(const Status& cause) {
  const std::lock_guard lock(mutex_);
  fail(cause);
  return reportFailure();
}

void Group::startSlices() {
  while (!waiting_.empty()) {
    Call& call = *waiting_.front();
    if (!own_.engine->start({call.operation, call.nextBegin}, call.buffers, &call.openSlices)) return;
    call.nextBegin += own_.schedule->sliceBytes();
    if (call.nextBegin >= call.operation.bytes) waiting_.pop();
  }
}

// Closing every channel is what spreads the failure: each neighbour that waits then does the same.
void Group::fail(const Status& cause) {
  if (failure_.ok()) own_.engine->abandon(failure_ = cause);
}

Status Group::reportFailure() {
  if (!std::exchange(failureReported_, true))
    log::warn(
        format("CollNet failed on node %d of %d: %s", own_.rank, own_.members, failure_.message().c_str()));
  return failure_;
}

}  // namespace braid::collnet
