#include "plugin/core/device/memory_registry.h"

#include <algorithm>
#include <utility>

#include "plugin/core/events.h"

namespace braid {

Result<Registration> MemoryRegistry::prepare(const Memory& memory) const {
  Registration registration;
  registration.memory_ = memory;
  registration.regions_.resize(device_.rails.size());
  for (size_t rail = 0; rail < device_.members; ++rail) BRAID_TRY(extend(registration, rail));
  // A standby may have to flush before any move, and a dma-buf's descriptor will be closed.
  const bool everywhere = registration.onGpu() || memory.dmaBuf >= 0;
  for (size_t rail = device_.members; everywhere && rail < device_.rails.size(); ++rail)
    (void)extend(registration, rail);
  return registration;
}

Result<Registration*> MemoryRegistry::add(Registration prepared) {
  BRAID_TRY(extend(prepared, current_));
  prepared.sealed_ = prepared.memory_.dmaBuf >= 0;
  return &all_.emplace_back(std::move(prepared));
}

void MemoryRegistry::remove(const Registration* registration) {
  all_.remove_if([&](const Registration& one) { return &one == registration; });
}

bool MemoryRegistry::has(const Registration* registration) const {
  return std::ranges::any_of(all_, [&](const Registration& one) { return &one == registration; });
}

Status MemoryRegistry::cover(size_t rail) {
  for (Registration& registration : all_) BRAID_TRY(extend(registration, rail));
  return {};
}

Status MemoryRegistry::moveTo(size_t rail) {
  BRAID_TRY(cover(rail));
  moved_ |= std::exchange(current_, rail) != rail;
  return {};
}

// Any NIC that reaches the GPU will do, and the current one may just have failed.
Status MemoryRegistry::deposit(const Registration* target, std::byte* to, const std::byte* from,
                               uint32_t size) const {
  if (target == nullptr || !target->onGpu()) {
    copyInOrder(to, from, size);
    return {};
  }
  Status first = target->on(current_)->deposit(to, from, size);
  for (size_t rail = 0; !first.ok() && rail < device_.rails.size(); ++rail) {
    if (rail != current_ && target->on(rail) != nullptr && target->on(rail)->deposit(to, from, size).ok())
      return {};
  }
  return first;
}

// Each NIC flushes only its own writes, and one that the connection has just left may have some.
// Those of a NIC that is down landed long ago.
Status MemoryRegistry::flush(const Registration& target, const std::byte* data) {
  const bool moved = std::exchange(moved_, false);
  Status status = target.on(current_)->flush(data);
  if (!status.ok() && device_.rail(current_).linkIsUp()) return status;
  for (size_t rail = 0; rail < device_.rails.size(); ++rail) {
    const bool sharesLoad = std::max(rail, current_) < device_.members;
    if (!(moved || sharesLoad || !status.ok()) || rail == current_ || target.on(rail) == nullptr) continue;
    if (!device_.rails[rail]->isUp()) continue;
    Status flushed = target.on(rail)->flush(data);
    if (flushed.ok()) status = {};
    if (!flushed.ok() && sharesLoad && device_.rail(rail).linkIsUp()) return flushed;
  }
  return status;
}

bool MemoryRegistry::startFlush(const Registration& target, const std::byte* data,
                                FlushTickets& tickets) const {
  if (moved_) return false;
  const bool onMembers = current_ < device_.members;
  for (size_t rail = onMembers ? 0 : current_; rail < std::max(device_.members, current_ + 1); ++rail) {
    if (!device_.rails[rail]->isUp()) return false;
    auto ticket = target.on(rail)->startFlush(data);
    if (!ticket.ok()) return false;
    tickets[rail] = *ticket;
  }
  return true;
}

Result<bool> MemoryRegistry::hasFlushed(FlushTickets& tickets) const {
  for (size_t rail = 0; rail < device_.rails.size(); ++rail) {
    if (tickets[rail] == 0) continue;
    if (!device_.rails[rail]->isUp()) return errors::linkDown(device_.rail(rail).info().name);
    auto flushed = device_.rail(rail).hasFlushed(tickets[rail]);
    if (!flushed.ok() || !*flushed) return flushed;
    tickets[rail] = 0;
  }
  return true;
}

Status MemoryRegistry::extend(Registration& registration, size_t rail) const {
  if (registration.regions_[rail]) return {};
  if (registration.onGpu() && device_.barredFromGpu[rail]) {
    return {Blame::kUsage,
            device_.rail(rail).info().name +
                " is too far from the GPU to stand in while LL128 is allowed; NCCL_PROTO=^LL128 lets it"};
  }
  if (registration.sealed_)
    return {Blame::kUsage, device_.rail(rail).info().name + " cannot reach this connection's GPU memory"};
  auto region = device_.rail(rail).registerMemory(registration.memory_);
  if (region.ok()) registration.regions_[rail] = std::move(*region);
  return region.status();
}

}  // namespace braid
