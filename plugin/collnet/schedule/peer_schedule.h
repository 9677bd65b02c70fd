// Members that reduce among themselves.
//
// Up to 16 form one team, in which each owns a share of every slice: all send it their input for that share,
// and it sends back the result. Larger groups are teams of teams. Each member then trades its share of its
// part's partial result for a smaller share of the whole team's, level by level, and the results return the
// same way.
#pragma once

#include "plugin/collnet/schedule/plan.h"

namespace braid::collnet {

class PeerSchedule final : public Schedule {
 public:
  static constexpr int kMaxInMesh = 16;
  // What a hop's latency is taken to be worth: 25 microseconds at 20 Gb/s. It must be equal on all members.
  static constexpr size_t kHopBytes = 64 << 10;
  // In an all-reduce of one hop, every member sums everything. Past this, that takes longer than a hop.
  static constexpr size_t kMaxBytesSummedByAll = 256 << 10;

  PeerSchedule(int members, int rank);

  // The ranks that it talks to, in the order of the channels. Each of them lists this one too.
  const std::vector<int>& neighbours() const { return neighbours_; }

  std::vector<Wiring> wiring() const override;
  size_t sliceBytes() const override { return 2 << 20; }
  size_t scratchBytes() const override { return 16 << 20; }
  void plan(const Slice& slice, const Buffers& buffers, Scratch& scratch, Plan& plan) const override;

 private:
  // Which of a slice's equal shares a member owns.
  struct Share {
    int index;
    int count;

    bool overlaps(Share other) const {
      return index * other.count < (other.index + 1) * count &&
             other.index * count < (index + 1) * other.count;
    }
  };
  // A member's place in a team.
  struct Seat {
    int rank;
    Team part;
    int partIndex;
    Share inPart;
    Share inTeam;
  };
  struct Level {
    int parts;
    Seat own;
    std::vector<Seat> owners;   // whose share in the team overlaps this member's in its part
    std::vector<Seat> sources;  // whose share in their part overlaps this member's in the team
  };
  class Planner;

  std::vector<Seat> seatTeam(Team team, int levels, int parts);
  void addLevel(const std::vector<Seat>& seats, int parts);

  int members_;
  int rank_;
  std::vector<Level> levels_;  // the smallest team first, whose parts are single members
  std::vector<int> neighbours_;
};

}  // namespace braid::collnet
