#include "plugin/recorder/communicator.h"

#include <utility>

namespace braid::recorder {
namespace {

constexpr Duration kTimeBetweenSamples = std::chrono::seconds(1);
constexpr uint64_t kCallsAheadOfGpu = 16;

// No rank leaves these before the last has entered, so their time is the wait for that rank.
bool needsAllRanks(std::string_view kind) {
  return kind == "AllReduce" || kind == "AllGather" || kind == "ReduceScatter";
}

}  // namespace

uint64_t bytesOfType(std::string_view type) {
  return type.ends_with("64") ? 8 : type.ends_with("32") ? 4 : type.ends_with("16") ? 2 : 1;
}

Communicator::Communicator() {
  for (Call& call : calls_) call.owner = this;
}

void Communicator::open(const Identity& identity, bool timed, Time now) {
  const std::lock_guard lock(mutex_);
  summary_ = {.identity = identity, .opened = now, .lastCalled = now, .timed = timed};
  sendsOfLaunch_ = unclaimedBroadcast_ = nullptr;
  broadcasts_ = nextIndex_ = reachedIndex_ = countedUntil_ = sampleCount_ = runningChannels_ = 0;
}

void Communicator::identify(uint64_t id, int rank) {
  const std::lock_guard lock(mutex_);
  summary_.identity.id = id;
  summary_.identity.rank = rank;
}

void Communicator::close() {
  const std::lock_guard lock(mutex_);
  summary_.closed = true;
  summary_.runningSince.reset();
}

void Communicator::distrustTimes() {
  const std::lock_guard lock(mutex_);
  summary_.timed = false;
  summary_.runningSince.reset();
}

void Communicator::beginLaunch(Time now) {
  const std::lock_guard lock(mutex_);
  summary_.lastCalled = now;
  sendsOfLaunch_ = nullptr;
}

Communicator::Call& Communicator::add(const Operation& operation, uint64_t number) {
  Call& call = calls_[nextIndex_ % kMaxCalls];
  call.index = nextIndex_++;
  call.number = number;
  call.operation = operation;
  call.called = summary_.lastCalled;
  call.entered = call.left = {};
  call.runningChannels = 0;
  return call;
}

Communicator::Call& Communicator::addCollective(const Operation& operation) {
  const std::lock_guard lock(mutex_);
  return add(operation, ++summary_.called);
}

void Communicator::addBroadcast(std::string_view type, uint64_t count, int root, Time now) {
  const std::lock_guard lock(mutex_);
  summary_.lastCalled = now;
  unclaimedBroadcast_ = &add({{"Broadcast"}, broadcasts_++, type, count, root}, ++summary_.called);
}

Communicator::Call* Communicator::claimBroadcast() {
  const std::lock_guard lock(mutex_);
  return std::exchange(unclaimedBroadcast_, nullptr);
}

Communicator::Call& Communicator::addSendOrReceive(std::string_view type, uint64_t count) {
  const std::lock_guard lock(mutex_);
  if (sendsOfLaunch_ == nullptr) sendsOfLaunch_ = &add({.kind{"SendRecv"}, .type{"ncclInt8"}}, 0);
  sendsOfLaunch_->operation.count += count * bytesOfType(type);
  return *sendsOfLaunch_;
}

void Communicator::enter(Call& call, uint64_t gpuNanoseconds, Time now) {
  const std::lock_guard lock(mutex_);
  if (summary_.closed || !summary_.timed) return;
  if (call.entered == Time()) {
    call.entered = now;
    call.gpuStart = gpuNanoseconds;
  }
  call.gpuStart = std::min(call.gpuStart, gpuNanoseconds);
  call.left = {};
  ++call.runningChannels;
  ++runningChannels_;
  reachedIndex_ = std::max(reachedIndex_, call.index);
  summary_.runningSince = now;
}

// A call ends with the last of its channels that have started. One that starts later opens it again.
void Communicator::leave(Call& call, uint64_t gpuNanoseconds, Time now) {
  const std::lock_guard lock(mutex_);
  if (summary_.closed || !summary_.timed || runningChannels_ == 0) return;
  summary_.runningSince = --runningChannels_ > 0 ? std::optional(now) : std::nullopt;
  if (call.runningChannels == 0 || --call.runningChannels > 0) return;
  // The proxy may notice either end late, so the length is the GPU's.
  const auto since = [&](uint64_t start) {
    return std::min<Duration>(std::chrono::nanoseconds(std::max(gpuNanoseconds, start) - start),
                              now - call.called);
  };
  call.left = now;
  call.entered = now - since(call.gpuStart);

  Sample& finished = summary_.finished;
  finished.time = now;
  finished.number = std::max(finished.number, call.number);
  // The collectives of one launch overlap.
  (needsAllRanks(call.operation.kind.view()) ? finished.seconds : finished.otherSeconds) +=
      secondsOf(since(std::max(call.gpuStart, countedUntil_)));
  countedUntil_ = std::max(countedUntil_, gpuNanoseconds);
  if (sampleCount_ == 0 || now - samples_[(sampleCount_ - 1) % kMaxSamples].time >= kTimeBetweenSamples)
    samples_[sampleCount_++ % kMaxSamples] = finished;
}

Communicator::Summary Communicator::summary() const {
  const std::lock_guard lock(mutex_);
  return summary_;
}

Communicator::History Communicator::history(uint64_t maxCalls) const {
  History history;
  history.samples.reserve(kMaxSamples + 1);
  history.calls.reserve(maxCalls);
  const std::lock_guard lock(mutex_);
  static_cast<Summary&>(history) = summary_;
  for (uint64_t index = sampleCount_ - std::min(sampleCount_, kMaxSamples); index < sampleCount_; ++index)
    history.samples.push_back(samples_[index % kMaxSamples]);
  if (sampleCount_ > 0 && history.samples.back().time != summary_.finished.time)
    history.samples.push_back(summary_.finished);

  const bool knowsGpu = summary_.timed && nextIndex_ - reachedIndex_ < kMaxCalls;
  const uint64_t end = knowsGpu ? std::min(nextIndex_, reachedIndex_ + kCallsAheadOfGpu) : nextIndex_;
  const uint64_t first =
      std::max(end - std::min(end, maxCalls), nextIndex_ - std::min(nextIndex_, kMaxCalls));
  for (uint64_t index = first; index < end; ++index) history.calls.push_back(calls_[index % kMaxCalls]);
  return history;
}

}  // namespace braid::recorder
