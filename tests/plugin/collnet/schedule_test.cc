// The peers' plans, played with memcpy for groups of any size.
#include <cstring>
#include <deque>
#include <map>

#include "plugin/base/os/pages.h"
#include "plugin/collnet/schedule/peer_schedule.h"
#include "tests/fixtures/support/isolated.h"
#include "tests/plugin/collnet/exercise.h"

namespace braid::test {
namespace {

using collnet::PeerSchedule;

struct Player {
  Player(int members, int rank) : schedule(members, rank) {}

  PeerSchedule schedule;
  std::vector<collnet::Wiring> wiring = schedule.wiring();
  Pages scratch{schedule.scratchBytes()};
  Desk desk;
  collnet::Plan plan;
  size_t sent = 0;
  size_t received = 0;
};

struct Cost {
  size_t hops = 0;
  size_t busiestLinkBytes = 0;
};

void playStage(std::deque<Player>& players, size_t stage) {
  std::map<std::pair<size_t, size_t>, collnet::Piece> underWay;
  for (size_t rank = 0; rank < players.size(); ++rank) {
    Player& sender = players[rank];
    const auto& sends = sender.plan.stages[stage].sends;
    EXPECT(sends.size() == sender.wiring[stage].sendsTo.size());
    for (size_t index = 0; index < sends.size(); ++index) {
      underWay[{rank, sender.schedule.neighbours()[sender.wiring[stage].sendsTo[index]]}] = sends[index];
      sender.sent += sends[index].size;
    }
  }
  for (size_t rank = 0; rank < players.size(); ++rank) {
    Player& receiver = players[rank];
    const auto& receives = receiver.plan.stages[stage].receives;
    for (size_t index = 0; index < receives.size(); ++index) {
      const auto sent = underWay.extract(
          {receiver.schedule.neighbours()[receiver.wiring[stage].receivesFrom[index]], rank});
      EXPECT(sent && sent.mapped().size == receives[index].size);
      std::copy_n(sent.mapped().data, receives[index].size, receives[index].data);
      receiver.received += receives[index].size;
    }
  }
  EXPECT(underWay.empty());
  for (const Player& player : players) player.plan.stages[stage].combine();
}

Cost play(const Operation& operation, int members, bool inPlace = false) {
  const Exercise exercise(operation, members, inPlace);
  std::deque<Player> players;
  for (int rank = 0; rank < members; ++rank) {
    Player& player = players.emplace_back(members, rank);
    player.desk = exercise.deskOf(rank);
    collnet::Scratch scratch{player.scratch.data(), nullptr};
    player.schedule.plan({operation, 0},
                         {{operation.suppliedBy({rank, 1}), &player.desk.memory[player.desk.input]},
                          {operation.wantedBy({rank, 1}), &player.desk.memory[player.desk.output]}},
                         scratch, player.plan);
    EXPECT(player.plan.stageCount == players[0].plan.stageCount);
  }
  Cost cost{players[0].plan.stageCount};
  for (size_t stage = 0; stage < cost.hops; ++stage) playStage(players, stage);
  for (int rank = 0; rank < members; ++rank) {
    if (!exercise.solvedAt(rank, players[rank].desk))
      throw std::runtime_error(operation.text() + " is wrong among " + std::to_string(members));
    cost.busiestLinkBytes = std::max({cost.busiestLinkBytes, players[rank].sent, players[rank].received});
  }
  return cost;
}

}  // namespace

ISOLATED_TEST("teams of teams get every collective right, and round half types once", "[schedule]") {
  for (const int members : {1, 2, 5, 16, 17, 23, 50, 257}) {
    const bool inPlace = members % 3 == 2;
    play(allReduce(4), members);
    play(allReduce(9002, DataType::kFloat16), members, inPlace);
    play(allGather(37, 0, 37 * members), members, inPlace);
    play(allGather(30001, 30001 * members - 20000, 19999), members, !inPlace);
    play(reduceScatter(36, 0, 36 * members, DataType::kFloat16), members, inPlace);
    play(reduceScatter(30000, 15000 * members - 8000, 16000), members, !inPlace);
  }
}

ISOLATED_TEST("small data takes one hop, and large data loads no link more than a ring would", "[schedule]") {
  constexpr size_t kWindow = 7 << 15;
  EXPECT(play(allReduce(32 << 10), 4).hops == 1);
  EXPECT(play(allReduce(kWindow), 2).hops == 1);
  EXPECT(play(allReduce(1 << 20), 2).hops == 2);  // each then sums only half
  EXPECT(play(allGather(kWindow / 8, 0, kWindow), 8).hops == 1);
  const Cost cost = play(allReduce(kWindow), 8);
  EXPECT(cost.hops == 2 && cost.busiestLinkBytes == 2 * kWindow / 8 * 7);
  EXPECT(play(allReduce(48 << 10), 24).busiestLinkBytes < 2 * (48 << 10) * 105 / 100);
  // A window within one block is a broadcast or a reduction to one member.
  EXPECT(play(allGather(1 << 20, 3 << 20, kWindow), 8).busiestLinkBytes == kWindow);
  EXPECT(play(reduceScatter(1 << 20, 3 << 20, kWindow), 8).busiestLinkBytes == kWindow);
}

ISOLATED_TEST("a node has few peers and little scratch space in a group of any size", "[schedule]") {
  for (const auto& [members, maxPeers] :
       {std::pair{16, 15}, {17, 10}, {64, 14}, {241, 45}, {1000, 27}, {3986, 75}}) {
    for (int rank = 0; rank < members; rank += 1 + members / 20) {
      Player player(members, rank);
      EXPECT(std::ssize(player.schedule.neighbours()) <= maxPeers);
      const Operation operation = allReduce(player.schedule.sliceBytes(), DataType::kBfloat16);
      const collnet::View anywhere{{0, operation.bytes}, player.scratch.data()};
      collnet::Scratch scratch{player.scratch.data(), nullptr};
      player.schedule.plan({operation, 0}, {anywhere, anywhere}, scratch, player.plan);
      EXPECT(scratch.used <= player.schedule.scratchBytes() / 3);
    }
  }
}

}  // namespace braid::test
