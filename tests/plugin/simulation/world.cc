#include "tests/plugin/simulation/world.h"

#include <cstring>

namespace braid::test {
namespace {

Time worldTime;

}  // namespace

World::World(uint32_t seed, const Shape& shape, Sightings& sightings) : random_(seed), sightings_(sightings) {
  worldTime = Time(std::chrono::hours(1));
  nics.assign(shape.members + shape.standbys, {.rdma = shape.rdma});
  if (shape.fallback) nics.emplace_back();
  receiver = std::make_unique<RecvConnection>(peerPathsOf(kReceiver, shape));
  sender =
      std::make_unique<SendConnection>(peerPathsOf(kSender, shape), lay(0, {}), kLimits, shape.bulkLanes);
}

World::~World() {
  sender.reset();
  receiver.reset();
}

Time World::now() { return worldTime; }

PeerPaths World::peerPathsOf(size_t side, const Shape& shape) {
  PeerPaths peerPaths{.device = {.members = shape.members},
                      .peer = side == kSender ? "the receiver" : "the sender",
                      .caller = simulatedDialFactory(*this, side),
                      .peerTimeout = kPeerTimeout,
                      .clock = now};
  for (size_t nic = 0; nic < nics.size(); ++nic) {
    const bool rdma = nics[nic].rdma;
    const Capabilities can{.needsReturnLane = !rdma,
                           .ridesHandshake = !rdma,
                           .fences = shape.fences,
                           .bulkLanes = shape.bulkLanes,
                           .minChunkBytes = 256};
    rails_[side].push_back(std::make_unique<WatchedRail>(simulatedRail(*this, side, nic, can)));
    peerPaths.device.rails.push_back(rails_[side].back().get());
    const auto index = static_cast<uint8_t>(nic);
    const bool member = nic < shape.members;
    peerPaths.paths.push_back({.route = {.destination = {{4, {10, 0, index, 1}}, 1}},
                               .ownRail = index,
                               .peerRail = index,
                               .rank = member               ? Path::Rank::kMember
                                       : rdma == shape.rdma ? Path::Rank::kStandby
                                                            : Path::Rank::kFallback,
                               .strand = index,
                               .window = member && rdma ? index : uint8_t{0},
                               .proven = nic == 0});
  }
  return peerPaths;
}

Connection* World::connectionOf(size_t side) const {
  return side == kSender ? static_cast<Connection*>(sender.get()) : receiver.get();
}

void World::step() {
  trace = trace * 1099511628211 + random_() + now().time_since_epoch().count();
  if (onStep) onStep();
}

void World::stir() {
  for (size_t index = 0; index < cables.size(); ++index) {
    for (const size_t from : {kSender, kReceiver}) carry(*cables[index], from);
  }
  std::erase_if(cables,
                [](const auto& cable) { return !cable->ends[kSender].open && !cable->ends[kReceiver].open; });
  for (const auto& dial : std::vector(dials_)) {
    if (const auto live = dial.lock(); live && below(4) != 0) answer(*live);
  }
  std::erase_if(dials_, [](const auto& dial) { return dial.expired(); });
  std::erase_if(committed_, [&](const auto& cable) { return below(4) != 0 && attach(cable); });
}

// Frames keep coming after their sender has fenced its end. Only the receiver's fence stops them.
void World::carry(Cable& cable, size_t from) {
  Cable::End& source = cable.ends[from];
  Cable::End& target = cable.ends[1 - from];
  if (passes(cable)) cable.silentSince.reset();
  while (!source.flying.empty() && passes(cable) && below(4) != 0) {
    Cable::Carried carried = std::move(source.flying.front());
    source.flying.pop_front();
    const Frame& frame = carried.frame;
    if (!target.open) {
      if (frame.kind == Frame::Kind::kChunk) see("a late write met a fence");
      source.broken = true;
      continue;
    }
    if (frame.kind == Frame::Kind::kChunk && nics[cable.nic].rdma) {
      if (frame.target.window.key != keyOf(cable.nic)) {
        problem = "a chunk brought another NIC's key";
        return;
      }
      if (!source.open) see("a late write landed before the fence");
      std::memcpy(reinterpret_cast<std::byte*>(frame.target.window.address) + frame.target.offset,
                  carried.payload.data(), frame.size);
    }
    target.arrived.push_back(std::move(carried));
    ++source.delivered;
    step();
  }
  if (!source.open && source.flying.empty() && passes(cable) && below(2) == 0) target.broken = true;
}

void World::answer(PendingDial& dial) {
  using Stage = Dial::Stage;
  const size_t peer = 1 - dial.side;
  const auto fail = [&](Stage stage, const char* why) {
    dial = {dial.side, dial.nic, {}, stage, {{Blame::kPeer, why}}};
  };
  if (Dial::isFailure(dial.stage) || dial.stage == Stage::kReady) return;
  if (!nics[dial.nic].passes()) {
    if (dial.stage == Stage::kWaiting) fail(Stage::kNoRoute, "timed out");
  } else if (nics[dial.nic].refusing || processes[peer] == Process::kEnded) {
    fail(Stage::kRefused, "refused");
  } else if (dial.stage != Stage::kWaiting) {
    dial.stage = dial.stage == Stage::kConnecting ? Stage::kWaiting : Stage::kReady;
  } else if (processes[peer] == Process::kRunning) {
    const bool requestsReconnect = dial.dialRequest.purpose == DialRequest::Purpose::kReconnect;
    if (requestsReconnect)
      sender->onReconnectRequest(dial.dialRequest.epoch, dial.dialRequest.reconnectRequest);
    dial.stage = requestsReconnect ? Stage::kReady : Stage::kPreparing;
    if (const auto closeRecord = connectionOf(peer)->closeRecord()) {
      dial.stage = Stage::kEnded;
      dial.failure = *closeRecord;
      see(requestsReconnect ? "a receiver heard a close record" : "a sender heard a close record");
    }
  }
  step();
}

// True once the commit has arrived, or never will.
bool World::attach(const std::shared_ptr<Cable>& cable) {
  if (cable->severed || processes[kReceiver] == Process::kEnded) {
    see("a commit was lost");
    cable->ends[kReceiver].open = false;
    return true;
  }
  if (!nics[cable->nic].passes() || processes[kReceiver] == Process::kStopped) return false;
  const auto nic = static_cast<uint8_t>(cable->nic);
  receiver->attach({.lane = simulatedLane(*this, cable, kReceiver),
                    .role = cable->role,
                    .bulkIndex = cable->bulkIndex,
                    .rail = nic,
                    .epoch = cable->epoch,
                    .from = {4, {10, 0, nic, 1}}});
  step();
  return true;
}

void World::tick() {
  worldTime += kTick;
  for (const size_t side : {kSender, kReceiver}) {
    if (processes[side] != Process::kRunning) continue;
    for (const auto& rail : rails_[side]) rail->refresh();
    if (side == kSender || receiver->established()) connectionOf(side)->onTick();
  }
}

void World::close(size_t side) { connectionOf(side)->close(); }

void World::kill(size_t side) {
  processes[side] = Process::kEnded;
  side == kSender ? sender.reset() : receiver.reset();
}

void World::reset(Cable& cable, bool senderSees, bool receiverSees) {
  cable.severed = true;
  if (!cable.ends[kReceiver].flying.empty()) see("a report was lost");
  for (const size_t side : {kSender, kReceiver}) {
    Cable::End& end = cable.ends[side];
    if (!(side == kSender ? senderSees : receiverSees)) continue;
    end.broken = true;
    if (below(2) == 0) end.arrived.clear();
  }
}

size_t World::nicInUse() const {
  for (size_t index = cables.size(); index-- > 0;) {
    if (cables[index]->role == LaneRole::kMessages) return cables[index]->nic;
  }
  return 0;
}

std::shared_ptr<PendingDial> World::ring(size_t side, size_t nic, const DialRequest& dialRequest) {
  auto dial = std::make_shared<PendingDial>(PendingDial{side, nic, dialRequest});
  dials_.push_back(dial);
  return dial;
}

std::vector<OpenedLane> World::lay(size_t nic, const DialRequest& dialRequest) {
  std::vector<LaneRole> roles{dialRequest.purpose == DialRequest::Purpose::kBulkLane ? LaneRole::kBulk
                                                                                     : LaneRole::kMessages};
  if (roles[0] == LaneRole::kMessages && !nics[nic].rdma) roles.push_back(LaneRole::kReturn);
  std::vector<OpenedLane> lanes;
  for (const LaneRole role : roles) {
    const auto cable = std::make_shared<Cable>(Cable{nic, role, dialRequest.bulkIndex, dialRequest.epoch});
    cables.push_back(cable);
    committed_.push_back(cable);
    lanes.push_back({.lane = simulatedLane(*this, cable, kSender),
                     .role = role,
                     .bulkIndex = dialRequest.bulkIndex,
                     .rail = static_cast<uint8_t>(nic),
                     .epoch = dialRequest.epoch});
  }
  if (dialRequest.epoch > 0 && nics[nic].rdma != nics[0].rdma) see("it fell back");
  if (roles[0] == LaneRole::kBulk && nic != nicInUse()) see("a bulk lane opened on another member");
  return lanes;
}

}  // namespace braid::test
