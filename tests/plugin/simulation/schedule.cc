#include "tests/plugin/simulation/schedule.h"

#include "tests/plugin/simulation/traffic.h"

namespace braid::test {
namespace {

using namespace std::chrono_literals;

constexpr World::Shape kShapes[] = {
    {},
    {.standbys = 1, .bulkLanes = 2},
    {.members = 2},
    {.members = 3, .standbys = 1, .bulkLanes = 1},
    {.rdma = true},
    {.rdma = true, .standbys = 1, .fallback = true, .bulkLanes = 2},
    {.rdma = true, .members = 2, .fallback = true, .bulkLanes = 1},
    {.rdma = true, .fallback = true},
    {.rdma = true, .members = 3},
    {.rdma = true, .fences = false},
    {.connections = 4},
    {.standbys = 1, .bulkLanes = 1, .connections = 3},
    {.rdma = true, .standbys = 1, .connections = 3},
};

World::Shape shapeOf(Trouble trouble, uint32_t number) {
  if (trouble == Trouble::kStorm) return {.standbys = number % 2, .connections = 100};
  if (trouble == Trouble::kBurst) return {.standbys = 1, .bulkLanes = 1, .connections = 1 + number % 4};
  if (trouble == Trouble::kMemberReset) return {.members = 2 + number % 2, .bulkLanes = 1};
  return kShapes[number / kSchedulesInARun % std::size(kShapes)];
}

// What comes on top of the faults that must be survived.
enum class Ending : uint8_t {
  kNone,
  kCloseWhenDone,
  kExitWhenDone,
  kStop,
  kAbort,
  kKill,
  kCutForGood,
  kSwallow
};

class Schedule {
 public:
  Schedule(Trouble trouble, uint32_t number, Sightings& sightings)
      : trouble_(trouble),
        shape_(shapeOf(trouble, number)),
        world_(number / kSchedulesInARun, shape_, sightings),
        random_(number),
        nextTrouble_(number % kSchedulesInARun * shape_.connections),
        troublesLeft_(trouble <= Trouble::kBadWeather ? 1 + below(4) : 1) {
    using enum Ending;
    constexpr Ending kEndings[] = {kNone, kNone,  kNone, kCloseWhenDone, kCloseWhenDone,
                                   kStop, kAbort, kKill, kCutForGood,    kSwallow};
    if (trouble == Trouble::kFaults) ending_ = kEndings[below(std::size(kEndings))];
    if (trouble == Trouble::kBadWeather && below(2) == 0) ending_ = kExitWhenDone;
    if (trouble == Trouble::kDeletedPod) ending_ = kKill;
    victim_ = below(2);
    // A firewall or address translation lets only the sender call.
    network_.listens[kSender] = below(4) != 0;
    for (World::Link& link : world_.links) traffics_.emplace_back(world_, link);
    network_.onStep = [this] {
      if (troublesLeft_ > 0 && nextTrouble_-- == 0) strike();
    };
  }

  ScheduleOutcome run() {
    const Time start = SimulatedNetwork::now();
    for (uint32_t quiet = 0; network_.problem.empty() && !(over(kSender) && over(kReceiver));) {
      quiet = turn() ? 0 : quiet + 1;
      // Mostly all that can happen at once does before time passes.
      if (quiet > 8 && quiet % 3 == 0) tick();
      if (SimulatedNetwork::now() - start > 600s) network_.problem = "it hangs";
    }
    troublesLeft_ = 0;
    if (network_.problem.empty()) judge();
    if (network_.problem.empty()) settle();
    for (Traffic& traffic : traffics_) traffic.checkReturnedBuffers();
    return {network_.problem, story_, network_.trace};
  }

 private:
  uint32_t below(uint32_t limit) { return random_() % limit; }
  Duration upTo(Duration limit) { return below(limit / timing::kTick + 1) * timing::kTick; }
  void tell(const std::string& what) { story_ += what + "; "; }
  void later(Duration wait, std::function<void()> repair) {
    repairs_.emplace(SimulatedNetwork::now() + wait, std::move(repair));
  }

  bool allAreOpen() const {
    return std::ranges::all_of(traffics_, [](const Traffic& traffic) {
      return traffic.isOpen(kSender) && traffic.isOpen(kReceiver);
    });
  }

  // An accept that no lane ever reached waits for ever, in NCCL as here. A rank that cannot connect ends the
  // job.
  bool over(size_t side) const {
    return std::ranges::all_of(traffics_, [&](const Traffic& traffic) {
      const bool unborn =
          side == kReceiver && !traffic.isOpen(side) && (fatal_ || !traffic.errors[kSender].empty());
      const bool orphaned = !traffic.isOpen(1 - side) && !traffic.errors[1 - side].empty();
      return traffic.finished(side) || traffic.gone[side] || !traffic.errors[side].empty() || unborn ||
             orphaned;
    });
  }

  bool turn() {
    world_.stir();
    bool moved = false;
    for (const size_t side : {kSender, kReceiver}) {
      for (Traffic& traffic : traffics_) {
        moved |= traffic.act(side);
        if (ending_ == Ending::kCloseWhenDone && traffic.finished(side) && !traffic.gone[side])
          traffic.abort(side);
      }
      // What was done on TCP arrives, as on stock NCCL.
      if (ending_ == Ending::kExitWhenDone && !shape_.rdma && over(side)) kill(side);
    }
    // The world is not changed from within a call of core.
    if (endingDue_ && below(8) == 0 &&
        ((ending_ != Ending::kAbort && trouble_ == Trouble::kFaults) || allAreOpen()))
      end();
    peakSockets_ = std::max(peakSockets_, world_.openSockets(kSender));
    return moved;
  }

  void tick() {
    world_.tick();
    if (trouble_ == Trouble::kBurst && !standbyDialedAt_ && dialsStandby())
      standbyDialedAt_ = SimulatedNetwork::now();
    while (!repairs_.empty() && repairs_.begin()->first <= SimulatedNetwork::now())
      repairs_.extract(repairs_.begin()).mapped()();
  }

  // Further troubles follow soon, so that they meet the recovery.
  void strike() {
    nextTrouble_ = below(2) == 0 ? below(6) : below(40);
    endingDue_ = --troublesLeft_ == 0 && ending_ > Ending::kExitWhenDone;
    if (trouble_ == Trouble::kBadWeather) return changeWeather();
    if (trouble_ == Trouble::kBurst) return fillQueues();
    if (trouble_ == Trouble::kMemberReset) return resetMember();
    struckAtConnect_ |= !allAreOpen();
    if (trouble_ == Trouble::kFaults) breakSomething();
    if (trouble_ != Trouble::kStorm) return;
    tell("all are reset");
    for (const auto& flow : network_.flows) network_.reset(*flow, true, true);
  }

  void changeWeather() {
    const uint32_t kind = below(4);
    if (kind == 0) weather_.delay += upTo(3s);
    if (kind == 1) weather_.timeForByte += 1us * below(300);
    if (kind == 2) weather_.lossOneIn = 5 + below(20);
    tell("weather " + std::to_string(kind));
    network_.setWeather(weather_);
    // With a second NIC, or on top of a queue, a pause is an outage.
    if (kind != 3 || shape_.nics() > 1 || shape_.rdma || struck_++ > 0) return;
    troublesLeft_ = 0;
    network_.setWeather({});
    network_.see("the only NIC paused");
    network_.nics[0].dropping = true;
    later(upTo(5s), [this] { network_.nics[0].dropping = false; });
  }

  void fillQueues() {
    if (!allAreOpen()) return;
    const Time soonest = SimulatedNetwork::now() + 5s + upTo(2s);
    for (Nic& nic : network_.nics) nic.queueEmptyAt = soonest + upTo(400ms);
    // Round trips that were long make the sender suspect late, if at all.
    for (const auto& flow : network_.flows) flow->ends[kSender].roundTrip = upTo(2s);
    tell("the queues fill");
  }

  bool dialsStandby() const {
    return std::ranges::any_of(network_.flows, [](const auto& flow) {
      return flow->ends[kSender].nic > 0 && !flow->ends[kSender].established;
    });
  }

  // A sender that first suspects as the queues empty sees only a silent path and one that answers.
  bool suspectedAsTheBurstEnded() const {
    const Time emptied = network_.nics.back().queueEmptyAt;
    return standbyDialedAt_ >= emptied - timing::kAllPathsSilent - timing::kTick &&
           standbyDialedAt_ <= emptied;
  }

  // Only the receiver's kernel hears of it.
  void resetMember() {
    for (const auto& flow : network_.flows) {
      const Flow::End& own = flow->ends[kSender];
      if (own.nic == world_.nicInUse() || !own.open || own.framesDelivered == 0) continue;
      tell("nic" + std::to_string(own.nic) + " is reset");
      return network_.reset(*flow, false, true);
    }
  }

  void breakSomething() {
    if (struck_++ > 0) network_.see("a fault followed another");
    if (!allAreOpen()) network_.see("a fault met a first handshake");
    const size_t index = below(2) == 0 ? world_.nicInUse() : below(network_.nics.size());
    Nic& nic = network_.nics[index];
    // The last NIC is the only one that is sure to come back.
    const bool forGood = index + 1 < network_.nics.size() && below(3) == 0;
    const Duration lasts = forGood ? Duration(1h) : upTo(3s);
    const std::string what = "nic" + std::to_string(index) + " for " + std::to_string(lasts / 1ms) + " ms";
    const uint32_t kind = below(7);
    const size_t side = below(2);
    if (kind < 3 && !network_.flows.empty()) {
      tell("reset, seen by " + std::to_string(kind));
      network_.reset(*network_.flows[below(network_.flows.size())], kind != 1, kind != 0);
    } else if (kind == 3 && !nic.refusing && !std::exchange(refusedBefore_, true)) {
      tell("nic" + std::to_string(index) + " refuses");
      nic.refusing = true;
      for (const auto& flow : network_.flows) {
        if (flow->ends[kReceiver].nic == index) network_.reset(*flow, true, true);
      }
      later(upTo(6s), [&nic] { nic.refusing = false; });
    } else if (kind == 4) {
      tell("down at end " + std::to_string(side) + ": " + what);
      nic.up[side] = false;
      later(lasts, [&nic, side] { nic.up[side] = true; });
    } else {
      tell("drops: " + what);
      nic.dropping = true;
      later(lasts, [&nic] { nic.dropping = false; });
    }
  }

  void kill(size_t side) {
    for (Traffic& traffic : traffics_) traffic.gone[side] = true;
    world_.kill(side);
  }

  void cutForGood() {
    for (Nic& nic : network_.nics) nic.dropping = true;
  }

  void end() {
    endingDue_ = false;
    fatal_ = ending_ != Ending::kStop;
    endedAt_ = SimulatedNetwork::now();
    tell("ending " + std::to_string(static_cast<int>(ending_)) + " at end " + std::to_string(victim_));
    if (ending_ == Ending::kStop) {
      network_.see("a process was stopped past the timeout");
      world_.processes[victim_] = World::Process::kStopped;
      later(World::kPeerTimeout + 5s, [this] { world_.processes[victim_] = World::Process::kRunning; });
    } else if (ending_ == Ending::kCutForGood) {
      repairs_.clear();
      cutForGood();
    } else if (ending_ == Ending::kSwallow) {
      network_.see("calls passed and frames did not");
      for (Nic& nic : network_.nics) nic.swallowing = true;
    } else if (ending_ == Ending::kAbort) {
      for (Traffic& traffic : traffics_) traffic.abort(victim_);
    } else {
      kill(victim_);
      if (trouble_ == Trouble::kDeletedPod) later(500ms, [this] { cutForGood(); });
    }
  }

  // Stock NCCL fails at each of these too.
  bool mayFail() const {
    const bool cannotShowLife = ending_ == Ending::kStop && (!network_.listens[kSender] || struckAtConnect_);
    return fatal_ || cannotShowLife || network_.lostConfirmedData ||
           (trouble_ == Trouble::kFaults && (!shape_.fences || (shape_.rdma && struckAtConnect_)));
  }

  void judge() {
    for (const Traffic& traffic : traffics_) {
      for (const size_t side : {kSender, kReceiver}) judgeError(traffic.errors[side], side);
    }
    const Duration took = SimulatedNetwork::now() - endedAt_;
    if (fatal_ && ending_ != Ending::kSwallow &&
        took > (trouble_ == Trouble::kDeletedPod ? 5s : 2 * World::kPeerTimeout + timing::kDataKeepalive)) {
      network_.problem = "it failed too late";
    }
    const bool reconnected = world_.messageLanes > shape_.connections;
    const bool mustStay =
        trouble_ == Trouble::kBadWeather || (trouble_ == Trouble::kBurst && !suspectedAsTheBurstEnded());
    if (mustStay && reconnected) network_.problem = "it reconnected";
    // One socket for each connection, and a constant for the peer.
    if (trouble_ == Trouble::kStorm && peakSockets_ > shape_.connections + 40)
      network_.problem = "it held " + std::to_string(peakSockets_) + " sockets";
  }

  void judgeError(const std::string& error, size_t side) {
    const auto says = [&](const char* words) { return error.find(words) != std::string::npos; };
    if (error.empty()) return;
    if (says("acknowledged a message and then lost it")) network_.see("a NIC's loss was named");
    if (says("malformed") || says("internal error") || !mayFail())
      network_.problem = "end " + std::to_string(side) + " failed: " + error;
    if (says("NCCL_BRAID_PEER_TIMEOUT"))
      network_.see(side == kSender ? "a sender timed out" : "a receiver timed out");
    if (says("process has ended")) network_.see("a dead peer was noticed");
    if (says("the peer reports: the connection was closed")) network_.see("a close record was heard");
    if (says("MTU")) network_.see("the MTU was named");
    if (!shape_.fences && !fatal_) network_.see("a fault without a fence was an error");
  }

  // With everything repaired, a closed sender ends, and an open one goes back to a member.
  void settle() {
    if (mayFail() || trouble_ != Trouble::kFaults) return;
    while (!repairs_.empty()) repairs_.extract(repairs_.begin()).mapped()();
    const bool closed = ending_ == Ending::kCloseWhenDone;
    const auto isAway = [&](const auto& flow) {
      const Flow::End& own = flow->ends[kSender];
      return flow->carriesMessages && own.open && !flow->severed && own.nic >= shape_.members &&
             !struckAtConnect_;
    };
    const auto hasEnded = [](const World::Link& link) { return link.sender->closeRecord().has_value(); };
    const bool wasAway = std::ranges::any_of(network_.flows, isAway);
    const auto settled = [&] {
      return closed ? std::ranges::all_of(world_.links, hasEnded)
                    : std::ranges::none_of(network_.flows, isAway);
    };
    for (const Time start = SimulatedNetwork::now(); !settled() && network_.problem.empty(); world_.tick()) {
      for (int i = 0; i < 3; ++i) world_.stir();
      if (SimulatedNetwork::now() - start > 15s)
        network_.problem = closed ? "a closed sender lingers" : "it stays on a standby";
    }
    if (wasAway && !closed) network_.see("a repaired rail was taken back");
    for (int i = 0; i < 8; ++i) world_.stir();
  }

  Trouble trouble_;
  World::Shape shape_;
  World world_;
  SimulatedNetwork& network_ = world_.network;
  std::deque<Traffic> traffics_;
  std::mt19937 random_;
  uint32_t nextTrouble_;
  uint32_t troublesLeft_;
  uint32_t struck_ = 0;
  Weather weather_;
  Ending ending_{};
  size_t victim_ = 0;
  size_t peakSockets_ = 0;
  bool endingDue_ = false;
  bool fatal_ = false;
  bool struckAtConnect_ = false;
  bool refusedBefore_ = false;  // two spells in a row could add up to a death
  Time endedAt_{};
  std::optional<Time> standbyDialedAt_;
  std::multimap<Time, std::function<void()>> repairs_;
  std::string story_;
};

}  // namespace

ScheduleOutcome runSchedule(Trouble trouble, uint32_t number, Sightings& sightings) {
  ScheduleOutcome outcome = Schedule(trouble, number, sightings).run();
  if (!outcome.story.empty()) ++sightings["schedules with trouble"];
  return outcome;
}

}  // namespace braid::test
