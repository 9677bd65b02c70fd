#include "plugin/collnet/schedule/peer_schedule.h"

namespace braid::collnet {
namespace {

// The fewest levels, and then the fewest parts in each, that cover the group.
std::pair<int, int> levelsAndParts(int members) {
  for (int levels = 1;; ++levels) {
    for (int parts = 1; parts <= PeerSchedule::kMaxInMesh; ++parts) {
      int covered = 1;
      for (int level = 0; level < levels; ++level) covered *= parts;
      if (covered >= members) return {levels, parts};
    }
  }
}

}  // namespace

// Plans one slice.
class PeerSchedule::Planner {
 public:
  Planner(const PeerSchedule& schedule, const Slice& slice, const Buffers& buffers, Scratch& scratch)
      : levels_(schedule.levels_),
        rank_(schedule.rank_),
        operation_(slice.operation),
        range_(slice.range(schedule.sliceBytes())),
        buffers_(buffers),
        scratch_(scratch) {
    if (levels_.size() == 1) chooseOwners(schedule.members_);
  }

  void fill(Plan& plan) {
    View held = buffers_.input;
    for (const Level& level : levels_) held = collect(level, held, plan.addStage());
    for (size_t level = levels_.size(); level-- > 0 && !oneHop_;)
      held = distribute(level, held, plan.addStage());
  }

 private:
  // One hop saves latency, and costs the busiest member more bytes.
  void chooseOwners(int members) {
    const auto portion = [&](int rank) {
      return (range_ & operation_.suppliedBy({rank, 1}) & operation_.wantedBy({rank, 1})).size();
    };
    int busiest = 0;
    for (int rank = 1; rank < members; ++rank) busiest = portion(rank) > portion(busiest) ? rank : busiest;
    const bool allReduces = operation_.collective == Collective::kAllReduce;
    const size_t twoHopBytes = allReduces ? 2 * range_.size() * (members - 1) / members : range_.size();
    oneHop_ = portion(busiest) * (members - 1) <= twoHopBytes + kHopBytes &&
              (!allReduces || operation_.bytes <= kMaxBytesSummedByAll);
    // A slice often lies within one member's block. If it also owned a share, its link would carry it twice.
    if (!oneHop_ && !allReduces && portion(busiest) > range_.size() / 2) spared_ = busiest;
  }

  // In a single team, a share's index is its owner's rank.
  Range rangeOf(Share share) const {
    if (share.count == 1) return range_;
    if (oneHop_) return range_ & operation_.wantedBy({share.index, 1});
    if (spared_ < 0) return range_.share(share.index, share.count);
    if (share.index == spared_) return {};
    return range_.share(share.index - (share.index > spared_ ? 1 : 0), share.count - 1);
  }

  // Memory for final values of this member's share in its smallest team.
  View resultView(Range share) {
    const bool fits = oneHop_ || operation_.collective != Collective::kReduceScatter;
    return fits ? buffers_.output : scratch_.take(share);
  }

  // From the part's partial result for this member's share of the part, to the same for the team.
  View collect(const Level& level, const View& held, Stage& stage) {
    const bool first = &level == &levels_.front();
    const bool last = &level == &levels_.back();
    const bool gathers = operation_.collective == Collective::kAllGather;
    const DataType partial = accumulatorOf(operation_.type);
    const Range share = rangeOf(level.own.inTeam);
    const View result = first && last
                            ? resultView(share)
                            : scratch_.take(share, last ? 1 : bytesOf(partial) / bytesOf(operation_.type));
    const auto suppliedBy = [&](const Seat& seat) {
      return rangeOf(seat.inPart) & operation_.suppliedBy(seat.part);
    };

    std::array<View, kMaxInMesh> inputs;
    for (int part = 0; part < level.parts; ++part) {
      const bool inPlace = first && part == level.own.partIndex;
      inputs[part] = gathers ? result : inPlace ? held : scratch_.take(share, held.widening);
      if (!gathers) stage.foldInputs.push_back(inputs[part][share].data);
    }
    for (const Seat& owner : level.owners) {
      if (owner.rank != rank_) stage.sends.push_back(held[rangeOf(owner.inTeam) & suppliedBy(level.own)]);
    }
    for (const Seat& source : level.sources) {
      if (source.rank != rank_)
        stage.receives.push_back(inputs[source.partIndex][share & suppliedBy(source)]);
    }
    stage.copyFrom = held[share & suppliedBy(level.own)];
    stage.copyTo = inputs[level.own.partIndex][share & suppliedBy(level.own)].data;
    if (gathers) return result;

    stage.foldOutput = result[share];
    stage.reduction = {operation_.op, first ? operation_.type : partial, last ? operation_.type : partial};
    stage.foldOverwritesSends =
        oneHop_ && operation_.collective == Collective::kAllReduce && result.data == held.data;
    return result;
  }

  // From the result for this member's share of the team, to that for its share of the part.
  View distribute(size_t index, const View& held, Stage& stage) {
    const Level& level = levels_[index];
    const Range share = rangeOf(level.own.inTeam);
    const auto wantedBy = [&](const Seat& seat) {
      return rangeOf(seat.inPart) & operation_.wantedBy(seat.part);
    };
    const Range wanted = wantedBy(level.own);
    const View result = index == 0   ? buffers_.output
                        : index == 1 ? resultView(wanted)
                                     : scratch_.take(wanted);

    for (const Seat& source : level.sources) {
      if (source.rank != rank_) stage.sends.push_back(held[share & wantedBy(source)]);
    }
    for (const Seat& owner : level.owners) {
      if (owner.rank != rank_) stage.receives.push_back(result[rangeOf(owner.inTeam) & wanted]);
    }
    stage.copyFrom = held[share & wanted];
    stage.copyTo = result[share & wanted].data;
    return result;
  }

  const std::vector<Level>& levels_;
  const int rank_;
  const Operation& operation_;
  const Range range_;
  const Buffers& buffers_;
  Scratch& scratch_;
  bool oneHop_ = false;  // every member owns all that it wants
  int spared_ = -1;      // owns nothing
};

PeerSchedule::PeerSchedule(int members, int rank) : members_(members), rank_(rank) {
  const auto [levels, parts] = levelsAndParts(members);
  seatTeam({0, members}, levels, parts);
  for (const Level& level : levels_) {
    for (const Seat& owner : level.owners) neighbours_.push_back(owner.rank);
    for (const Seat& source : level.sources) neighbours_.push_back(source.rank);
  }
  std::erase(neighbours_, rank);
  std::ranges::sort(neighbours_);
  neighbours_.erase(std::unique(neighbours_.begin(), neighbours_.end()), neighbours_.end());
}

// Gives the seats, and adds the levels of the teams that this member is in.
std::vector<PeerSchedule::Seat> PeerSchedule::seatTeam(Team team, int levels, int parts) {
  if (levels == 0) return {{.rank = team.first, .inTeam = {0, 1}}};
  const int ownParts = levels == 1 ? team.size : parts;
  std::vector<Seat> seats;
  for (int index = 0; index < ownParts; ++index) {
    const int first = team.first + team.size * index / ownParts;
    const Team part{first, team.first + team.size * (index + 1) / ownParts - first};
    for (const Seat& seat : seatTeam(part, levels - 1, parts))
      seats.push_back({seat.rank, part, index, seat.inTeam});
  }
  // A member's new share lies where its old one did, so it takes from the same few members that it gives to.
  std::ranges::stable_sort(seats, [](const Seat& left, const Seat& right) {
    return (2 * left.inPart.index + 1) * right.inPart.count <
           (2 * right.inPart.index + 1) * left.inPart.count;
  });
  for (int index = 0; index < team.size; ++index) seats[index].inTeam = {index, team.size};
  if (rank_ >= team.first && rank_ < team.first + team.size) addLevel(seats, ownParts);
  return seats;
}

void PeerSchedule::addLevel(const std::vector<Seat>& seats, int parts) {
  Level& level = levels_.emplace_back(Level{parts, *std::ranges::find(seats, rank_, &Seat::rank)});
  for (const Seat& seat : seats) {
    if (seat.inTeam.overlaps(level.own.inPart)) level.owners.push_back(seat);
    if (seat.inPart.overlaps(level.own.inTeam)) level.sources.push_back(seat);
  }
}

std::vector<Wiring> PeerSchedule::wiring() const {
  std::vector<Wiring> stages(2 * levels_.size());
  const auto add = [&](std::vector<size_t>& channels, int rank) {
    if (rank != rank_) channels.push_back(std::ranges::lower_bound(neighbours_, rank) - neighbours_.begin());
  };
  for (size_t index = 0; index < levels_.size(); ++index) {
    Wiring& collecting = stages[index];
    for (const Seat& owner : levels_[index].owners) add(collecting.sendsTo, owner.rank);
    for (const Seat& source : levels_[index].sources) add(collecting.receivesFrom, source.rank);
    stages[stages.size() - 1 - index] = {collecting.receivesFrom, collecting.sendsTo};
  }
  return stages;
}

void PeerSchedule::plan(const Slice& slice, const Buffers& buffers, Scratch& scratch, Plan& plan) const {
  Planner(*this, slice, buffers, scratch).fill(plan);
}

}  // namespace braid::collnet
