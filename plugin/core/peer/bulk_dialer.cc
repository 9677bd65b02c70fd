#include "plugin/core/peer/bulk_dialer.h"

#include "plugin/core/connect/socket_budget.h"

namespace braid {

BulkDialer::BulkDialer(const PeerPaths& peerPaths, size_t messagePath, uint32_t each, PathSearch::Plan plan)
    : peerPaths_(peerPaths), plan_(std::move(plan)) {
  const Path& own = peerPaths.paths[messagePath];
  pairs_.push_back({messagePath});
  for (size_t index = 0; own.rank == Path::Rank::kMember && index < peerPaths.paths.size(); ++index) {
    const Path& path = peerPaths.paths[index];
    if (path.rank != Path::Rank::kMember || path.strand == own.strand) continue;
    const auto pair = std::ranges::find_if(pairs_, [&](const std::vector<size_t>& paths) {
      return peerPaths.paths[paths[0]].strand == path.strand;
    });
    (pair == pairs_.end() ? pairs_.emplace_back() : *pair).push_back(index);
  }
  skipped_ = peerPaths.device.can(own.ownRail).confirms ? 1 : 0;
  const size_t all = std::min<size_t>(std::max(each, spansPairs() ? 1U : 0U) * pairs_.size(), kMaxBulkLanes);
  wanted_ = all - std::min(all, skipped_);
}

BulkDialer::~BulkDialer() { perProcess<SocketBudget>().giveBack(slots_.size()); }

bool BulkDialer::isComplete() const {
  return slots_.size() == wanted_ && std::ranges::all_of(slots_, &Slot::open);
}

bool BulkDialer::isBusy(Time now) const {
  return std::ranges::any_of(slots_,
                             [&](const Slot& slot) { return slot.search && slot.search->isBusy(now); });
}

std::vector<std::pair<uint8_t, PathSearch::Outcome>> BulkDialer::poll(Time now) {
  // Pair by pair, so that a short budget still covers every NIC.
  if (now >= nextBudgetCheck_) {
    nextBudgetCheck_ = now + timing::kMaxProbeBackoff;
    while (slots_.size() < wanted_ && perProcess<SocketBudget>().takeBulkLane()) slots_.emplace_back();
  }
  std::vector<std::pair<uint8_t, PathSearch::Outcome>> outcomes;
  for (size_t lane = 0; lane < slots_.size(); ++lane) {
    Slot& slot = slots_[lane];
    if (slot.open) continue;
    if (!slot.search) {
      PathSearch::Plan plan = plan_;
      plan.order = pairs_[(lane + skipped_) % pairs_.size()];
      plan.request.bulkIndex = static_cast<uint8_t>(lane);
      slot.search = std::make_unique<PathSearch>(peerPaths_, std::move(plan));
    }
    if (auto outcome = slot.search->poll(now); outcome.kind != PathSearch::Outcome::Kind::kNothingYet)
      outcomes.emplace_back(lane, std::move(outcome));
  }
  return outcomes;
}

void BulkDialer::noteOpen(uint8_t lane) { slots_[lane] = {true}; }

void BulkDialer::pause() {
  for (Slot& slot : slots_) slot.search.reset();
}

}  // namespace braid
