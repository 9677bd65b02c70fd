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
};

// What comes on top of the faults that must be survived.
enum class Ending : uint8_t { kNone, kCloseWhenDone, kStop, kAbort, kKill, kCutForGood, kSwallow };

class Schedule {
 public:
  Schedule(uint32_t number, Sightings& sightings)
      : shape_(kShapes[number / kSchedulesInARun % std::size(kShapes)]),
        world_(number / kSchedulesInARun, shape_, sightings),
        traffic_(world_),
        random_(number),
        nextFault_(number % kSchedulesInARun),
        faultsLeft_(1 + below(4)) {
    constexpr Ending kEndings[] = {
        Ending::kNone, Ending::kNone,  Ending::kNone, Ending::kCloseWhenDone, Ending::kCloseWhenDone,
        Ending::kStop, Ending::kAbort, Ending::kKill, Ending::kCutForGood,    Ending::kSwallow};
    ending_ = kEndings[below(std::size(kEndings))];
    victim_ = below(2);
    world_.onStep = [this] {
      if (faultsLeft_ > 0 && nextFault_-- == 0) strike();
    };
  }

  ScheduleOutcome run() {
    const Time start = World::now();
    for (uint32_t quiet = 0; world_.problem.empty() && !(over(kSender) && over(kReceiver));) {
      quiet = turn() ? 0 : quiet + 1;
      // Mostly all that can happen at once does before time passes.
      if (quiet > 8 && quiet % 3 == 0) tick();
      if (World::now() - start > 90s) world_.problem = "it hangs";
    }
    faultsLeft_ = 0;
    if (world_.problem.empty()) judge();
    if (world_.problem.empty()) settle();
    traffic_.checkReturnedBuffers();
    return {world_.problem, story_, world_.trace};
  }

 private:
  uint32_t below(uint32_t limit) { return random_() % limit; }
  Duration upTo(Duration limit) { return below(limit / World::kTick + 1) * World::kTick; }
  void tell(const std::string& what) { story_ += what + "; "; }
  void later(Duration wait, std::function<void()> repair) {
    repairs_.emplace(World::now() + wait, std::move(repair));
  }

  // An accept that no lane ever reached waits for ever, in NCCL as here.
  bool over(size_t side) const {
    const bool unborn = side == kReceiver && fatal_ && world_.receiver && !world_.receiver->established();
    return traffic_.finished(side) || traffic_.gone[side] || !traffic_.errors[side].empty() || unborn;
  }

  bool turn() {
    world_.stir();
    bool moved = false;
    for (const size_t side : {kSender, kReceiver}) {
      moved |= traffic_.act(side);
      if (ending_ != Ending::kCloseWhenDone || !traffic_.finished(side) || traffic_.gone[side]) continue;
      traffic_.abort(side);
      world_.close(side);
    }
    // The world is not changed from within a call of core.
    if (endingDue_ && below(8) == 0) end();
    return moved;
  }

  void tick() {
    world_.tick();
    while (!repairs_.empty() && repairs_.begin()->first <= World::now())
      repairs_.extract(repairs_.begin()).mapped()();
  }

  // Further faults follow soon, so that they meet the recovery.
  void strike() {
    nextFault_ = below(2) == 0 ? below(6) : below(40);
    endingDue_ = --faultsLeft_ == 0 && ending_ > Ending::kCloseWhenDone;
    if (struck_++ > 0) world_.see("a fault followed another");
    const size_t index = below(2) == 0 ? world_.nicInUse() : below(world_.nics.size());
    Nic& nic = world_.nics[index];
    // The last NIC is the only one that is sure to come back.
    const bool forGood = index + 1 < world_.nics.size() && below(3) == 0;
    const Duration lasts = forGood ? Duration(1h) : upTo(3s);
    const std::string what = "nic" + std::to_string(index) + " for " + std::to_string(lasts / 1ms) + " ms";
    const uint32_t kind = below(7);
    const size_t side = below(2);
    if (kind < 3 && !world_.cables.empty()) {
      tell("reset, seen by " + std::to_string(kind));
      world_.reset(*world_.cables[below(world_.cables.size())], kind != 1, kind != 0);
    } else if (kind == 3 && !refusedBefore_) {
      tell("nic" + std::to_string(index) + " refuses");
      refusedBefore_ = nic.refusing = true;
      for (const auto& cable : world_.cables) {
        if (cable->nic == index) world_.reset(*cable, true, true);
      }
      later(upTo(1500ms), [&nic] { nic.refusing = false; });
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

  void end() {
    endingDue_ = false;
    fatal_ = ending_ != Ending::kStop;
    endedAt_ = World::now();
    tell("ending " + std::to_string(static_cast<int>(ending_)) + " at end " + std::to_string(victim_));
    if (ending_ == Ending::kStop) {
      world_.see("a process was stopped past the timeout");
      world_.processes[victim_] = World::Process::kStopped;
      later(World::kPeerTimeout + 5s, [this] { world_.processes[victim_] = World::Process::kRunning; });
    } else if (ending_ == Ending::kCutForGood) {
      repairs_.clear();
      for (Nic& nic : world_.nics) nic.dropping = true;
    } else if (ending_ == Ending::kSwallow) {
      world_.see("calls passed and frames did not");
      for (Nic& nic : world_.nics) nic.swallowing = true;
    } else if (ending_ == Ending::kAbort) {
      traffic_.abort(victim_);
      world_.close(victim_);
    } else {
      traffic_.gone[victim_] = true;
      world_.kill(victim_);
    }
  }

  void judge() {
    for (const size_t side : {kSender, kReceiver}) {
      const std::string& error = traffic_.errors[side];
      if (error.empty()) continue;
      if (error.find("malformed") != std::string::npos || (!fatal_ && shape_.fences))
        world_.problem = "end " + std::to_string(side) + " failed: " + error;
      if (error.find("NCCL_BRAID_PEER_TIMEOUT") != std::string::npos)
        world_.see(side == kSender ? "a sender timed out" : "a receiver timed out");
      if (error.find("process has ended") != std::string::npos) world_.see("a dead peer was noticed");
      if (!shape_.fences && !fatal_) world_.see("a fault without a fence was an error");
    }
    if (fatal_ && ending_ != Ending::kSwallow && World::now() - endedAt_ > 2 * World::kPeerTimeout + 10s)
      world_.problem = "it failed too late";
  }

  // With everything repaired, a closed sender ends, and an open one goes back to a member.
  void settle() {
    if (fatal_ || !shape_.fences) return;
    while (!repairs_.empty()) repairs_.extract(repairs_.begin()).mapped()();
    const bool closed = ending_ == Ending::kCloseWhenDone;
    const bool wasAway = world_.nicInUse() >= shape_.members;
    const auto lives = [](const auto& cable) { return cable->ends[kSender].open && !cable->severed; };
    const auto settled = [&] {
      return closed ? world_.sender->closeRecord().has_value()
                    : world_.nicInUse() < shape_.members || std::ranges::none_of(world_.cables, lives);
    };
    for (const Time start = World::now(); !settled() && world_.problem.empty(); world_.tick()) {
      for (int i = 0; i < 3; ++i) world_.stir();
      if (World::now() - start > 10s)
        world_.problem = closed ? "a closed sender lingers" : "it stays on a standby";
    }
    if (wasAway && !closed) world_.see("a repaired rail was taken back");
    for (int i = 0; i < 8; ++i) world_.stir();
  }

  World::Shape shape_;
  World world_;
  Traffic traffic_;
  std::mt19937 random_;
  uint32_t nextFault_;
  uint32_t faultsLeft_;
  uint32_t struck_ = 0;
  Ending ending_{};
  size_t victim_ = 0;
  bool endingDue_ = false;
  bool fatal_ = false;
  bool refusedBefore_ = false;  // two spells in a row could add up to a death
  Time endedAt_{};
  std::multimap<Time, std::function<void()>> repairs_;
  std::string story_;
};

}  // namespace

ScheduleOutcome runSchedule(uint32_t number, Sightings& sightings) {
  ScheduleOutcome outcome = Schedule(number, sightings).run();
  if (!outcome.story.empty()) ++sightings["schedules with a fault"];
  return outcome;
}

}  // namespace braid::test
