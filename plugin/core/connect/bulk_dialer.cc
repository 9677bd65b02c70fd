#include "plugin/core/connect/bulk_dialer.h"

#include "plugin/base/util/log.h"
#include "plugin/core/path/path_search.h"

namespace braid {
namespace {

constexpr Duration kPauseAfterDecline = std::chrono::seconds(30);

// All-to-all among thousands of ranks would otherwise spend every descriptor on bulk lanes.
struct BulkLaneBudget {
  bool take() {
    constexpr size_t kMax = 4096;
    if (++used <= std::min(kMax, descriptorLimit() / 8)) return true;
    --used;
    return false;
  }

  std::atomic<size_t> used{0};
};

void warnOfFewerLanes(const Status& cause) {
  static std::atomic_flag warned;
  if (!warned.test_and_set()) log::alert("going on with fewer bulk lanes for now: " + cause.message());
}

}  // namespace

BulkDialer::BulkDialer(const PeerPaths& peerPaths, size_t messagePath, uint32_t epoch, uint32_t each,
                       std::span<const Time> notBefore)
    : peerPaths_(peerPaths), epoch_(epoch) {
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

  // Pair by pair, so that a short budget still covers every NIC.
  const size_t wanted =
      std::min<size_t>(std::max(each, spansPairs() ? 1U : 0U) * pairs_.size(), kMaxBulkLanes);
  while (slots_.size() < wanted && perProcess<BulkLaneBudget>().take()) {
    const size_t pair = slots_.size() % pairs_.size();
    slots_.push_back({pair, pair == 0 ? Time() : notBefore[pairs_[pair][0]]});
  }
}

BulkDialer::~BulkDialer() { perProcess<BulkLaneBudget>().used -= slots_.size(); }

bool BulkDialer::poll(Time now, std::vector<OpenedLane>& opened, std::vector<Change>& changes) {
  bool busy = false;
  for (Slot& slot : slots_) {
    // The pair's first slot probes for them all.
    const Slot& first = slots_[slot.pair];
    const bool heldBack = &slot != &first && first.state == Slot::State::kWanted && first.failures > 0;
    if (slot.state != Slot::State::kWanted || (!slot.dial && (now < slot.due || heldBack))) continue;

    const size_t path = pathOf(slot);
    auto lane = advance(slot, now);
    if (lane.ok() && !*lane) {
      busy |= now - slot.due < kTimeWorthHurrying;
      continue;
    }
    slot.dial.reset();
    if (&slot == &first && spansPairs() && slot.stage != Dial::Stage::kEnded)
      changes.push_back({path, lane.status()});
    if (lane.ok()) {
      slot.state = Slot::State::kOpen;
      opened.push_back(std::move(**lane));
      opened.back().path = path;
    } else if (slot.stage == Dial::Stage::kEnded) {
      slot.state = Slot::State::kGivenUp;
    } else {
      // A peer that answers and declines, as when it is short of descriptors, is asked less often.
      slot.due = now + (slot.stage == Dial::Stage::kNoLane && !spansPairs() ? kPauseAfterDecline
                                                                            : probePause(slot.failures));
      ++slot.failures;
      if (!spansPairs() && slot.stage != Dial::Stage::kRefused) warnOfFewerLanes(lane.status());
    }
  }
  return busy;
}

size_t BulkDialer::pathOf(const Slot& slot) const {
  const std::vector<size_t>& paths = pairs_[slot.pair];
  return paths[slots_[slot.pair].failures % paths.size()];
}

Result<std::optional<OpenedLane>> BulkDialer::advance(Slot& slot, Time now) {
  if (!slot.dial) {
    const auto index = static_cast<uint8_t>(&slot - slots_.data());
    auto dial = peerPaths_.dial(pathOf(slot), {DialRequest::Purpose::kBulkLane, epoch_, index});
    BRAID_TRY(dial.status());
    slot.dial = std::move(*dial);
    slot.stage = Dial::Stage::kConnecting;
    slot.due = now;
  }
  const Dial::Stage stage = slot.dial->advance();
  if (std::exchange(slot.stage, stage) != stage) slot.due = now;
  if (Dial::isFailure(stage)) return slot.dial->failure().cause;
  if (stage != Dial::Stage::kReady) {
    // With one pair there is nothing else to try, so each dial gets the longest time.
    BRAID_TRY(checkTimeout(stage, now - slot.due, spansPairs() ? slot.failures : kLongTry));
    return std::optional<OpenedLane>();
  }
  auto lanes = slot.dial->commit();
  BRAID_TRY(lanes.status());
  return std::optional(std::move(lanes->front()));
}

}  // namespace braid
