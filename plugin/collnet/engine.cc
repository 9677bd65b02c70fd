#include "plugin/collnet/engine.h"

namespace braid::collnet {
namespace {

// How soon a peer's death is noticed when only a later stage needs it.
constexpr Duration kThoroughInterval = std::chrono::milliseconds(10);

}  // namespace

size_t Engine::memoryFor(const Schedule& schedule) {
  size_t bundles = 1;  // keeps the mapping of a group of one from being empty
  for (const Wiring& stage : schedule.wiring()) bundles += stage.sendsTo.size() + stage.receivesFrom.size();
  return schedule.scratchBytes() + bundles * kBundleBytes;
}

Engine::Engine(const Schedule& schedule, Channels channels)
    : schedule_(schedule), memory_(memoryFor(schedule)), channels_(std::move(channels)) {
  const std::vector<Wiring> stages = schedule.wiring();
  // One receive of each stage is its bundle's.
  const auto maxPosted = static_cast<uint32_t>(Channel::kMaxReceives / stages.size() - 1);
  std::byte* nextBundle = memory_.data() + schedule.scratchBytes();
  const auto place = [&](size_t channel, size_t stage) {
    const Piece bundle{std::exchange(nextBundle, nextBundle + kBundleBytes), kBundleBytes, &registration_};
    return Stream::Place{channels_[channel].get(), channel, stage, maxPosted, bundle};
  };
  outboxes_.resize(stages.size());
  inboxes_.resize(stages.size());
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    for (const size_t channel : stages[stage].sendsTo) outboxes_[stage].emplace_back(place(channel, stage));
    for (const size_t channel : stages[stage].receivesFrom)
      inboxes_[stage].emplace_back(place(channel, stage));
  }
}

Status Engine::prepare() {
  auto registration = registerMemory({memory_.data(), memory_.size()});
  if (registration.ok()) registration_ = std::move(*registration);
  return registration.status();
}

Result<Registration> Engine::registerMemory(std::span<std::byte> memory) {
  Registration registration;
  for (const auto& channel : channels_) {
    auto regions = channel->registerMemory(memory);
    BRAID_TRY(regions.status());
    registration.byChannel.push_back(std::move(*regions));
  }
  return registration;
}

// Scratch space is a ring, because slices retire in order. The front is preferred, which stays in the cache.
bool Engine::start(const Slice& slice, const Buffers& buffers, uint32_t* openSlices) {
  if (outOfScratch_ || started_ - retired_ == kMaxFlights) return false;
  const size_t oldest = idle() ? 0 : flight(retired_).scratch.begin;
  const Range newest = idle() ? Range{} : flight(started_ - 1).scratch;
  Flight& next = flight(started_);
  next.slice = slice;
  // A ring that has wrapped keeps a gap, or it would look unwrapped once full.
  const bool wrapped = newest.begin < oldest;
  const bool fits = wrapped ? planWithin({newest.end, oldest - 1}, next, buffers)
                            : (oldest > 0 && planWithin({0, oldest - 1}, next, buffers)) ||
                                  planWithin({newest.end, schedule_.scratchBytes()}, next, buffers);
  outOfScratch_ = !fits;
  if (fits) launch(next, openSlices);
  return fits;
}

bool Engine::planWithin(Range room, Flight& next, const Buffers& buffers) {
  Scratch scratch{memory_.data() + room.begin, &registration_};
  next.plan.stageCount = 0;
  schedule_.plan(next.slice, buffers, scratch, next.plan);
  next.scratch = {room.begin, room.begin + scratch.used};
  return next.scratch.end <= room.end;
}

void Engine::leave() {
  Flight& next = flight(started_);
  next.slice = {{.collective = Collective::kLeave}, 0};
  next.scratch = {};
  next.plan.stageCount = 0;
  next.plan.addStage().sends.resize(outboxes_[0].size());
  launch(next, nullptr);
}

// Every stage's receives are posted at once, so that no sender waits for a grant.
void Engine::launch(Flight& next, uint32_t* openSlices) {
  next.stage = 0;
  next.openSlices = openSlices;
  for (size_t stage = 0; stage < next.plan.stageCount; ++stage) {
    const std::vector<Piece>& pieces = next.plan.stages[stage].receives;
    for (size_t source = 0; source < pieces.size(); ++source)
      inboxes_[stage][source].expect(next, pieces[source]);
  }
  queueSends(next);
  ++started_;
  ++steps_;
}

void Engine::queueSends(Flight& sender) {
  const std::vector<Piece>& pieces = sender.plan.stages[sender.stage].sends;
  for (size_t target = 0; target < pieces.size(); ++target)
    outboxes_[sender.stage][target].push(sender, pieces[target]);
}

Status Engine::advance() {
  const Time now = Clock::now();
  const bool thorough = now >= nextThoroughPass_;
  if (thorough) nextThoroughPass_ = now + kThoroughInterval;
  BRAID_TRY(flush());
  for (auto& stage : inboxes_) {
    for (Inbox& inbox : stage) BRAID_TRY(inbox.advance(thorough));
    if (endStages()) BRAID_TRY(flush());
  }
  retire();
  return {};
}

Status Engine::flush() {
  for (auto& stage : outboxes_) {
    for (Outbox& outbox : stage) BRAID_TRY(outbox.advance());
  }
  return {};
}

// No slice passes an earlier one, because each stream carries them in order.
bool Engine::endStages() {
  const uint64_t before = steps_;
  size_t limit = kMaxStages;
  for (uint64_t number = retired_; number < started_ && limit > 0; ++number) {
    Flight& current = flight(number);
    while (current.stage < std::min(limit, current.plan.stageCount) && current.missing[current.stage] == 0) {
      const Stage& stage = current.plan.stages[current.stage];
      if (stage.foldOverwritesSends && current.unsent > 0) break;
      stage.combine();
      ++steps_;
      if (++current.stage < current.plan.stageCount) queueSends(current);
    }
    if (current.stage < current.plan.stageCount) limit = current.stage;
  }
  return steps_ != before;
}

void Engine::retire() {
  for (; !idle(); ++retired_) {
    const Flight& oldest = flight(retired_);
    if (oldest.stage < oldest.plan.stageCount || oldest.unsent > 0) return;
    if (oldest.openSlices != nullptr) --*oldest.openSlices;
    outOfScratch_ = false;
  }
}

}  // namespace braid::collnet
