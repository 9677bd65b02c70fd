#include "tests/plugin/simulation/world.h"

namespace braid::test {

IpAddress addressOf(size_t side, size_t nic) {
  return {4, {10, 0, static_cast<uint8_t>(nic), static_cast<uint8_t>(1 + side)}};
}

World::World(uint32_t seed, const Shape& shape, Sightings& sightings)
    : network(seed, shape.nics(), sightings), links(shape.connections), shape_(shape) {
  for (const size_t side : {kSender, kReceiver}) build(side);
  ControlPlane& senders = *hosts_[kSender].plane;
  ControlPlane& receivers = *hosts_[kReceiver].plane;
  std::vector<ListenAddress> listenAddresses;
  for (size_t nic = 0; nic < shape.nics(); ++nic)
    listenAddresses.push_back({addressOf(kReceiver, nic), nic == 0, 1});
  for (Link& link : links) {
    link.listener = *receivers.newToken();
    receivers.directory.addListener(link.listener, hosts_[kReceiver].device);
    link.attempt =
        std::make_unique<ConnectAttempt>(DialPlan{senders, senders.peers.of(processOf(link.listener)),
                                                  hosts_[kSender].device, link.listener, *senders.newToken()},
                                         planRoutes(senders.host, 0, listenAddresses), shape.bulkLanes);
    link.attempt->maxEagerLimits = kLimits;
  }
}

World::~World() {
  network.onStep = nullptr;
  for (const size_t side : {kSender, kReceiver}) kill(side);
}

void World::build(size_t side) {
  SimulatedHost& own = hosts_[side];
  own.host.settings.peerTimeout = std::chrono::duration_cast<std::chrono::seconds>(kPeerTimeout);
  for (size_t nic = 0; nic < shape_.nics(); ++nic) {
    Interface& interface = own.host.interfaces.emplace_back(
        Interface{"nic" + std::to_string(nic), static_cast<unsigned>(nic + 1)});
    interface.addresses.push_back({addressOf(side, nic), 24});
    const bool rdma = shape_.rdma && nic < shape_.members + shape_.standbys;
    const Capabilities can{.needsReturnLane = !rdma,
                           .ridesHandshake = !rdma,
                           .fences = shape_.fences,
                           .confirms = rdma && shape_.fences,
                           .bulkLanes = shape_.bulkLanes,
                           .minChunkBytes = 256};
    own.device.rails.push_back(&own.rails.emplace_back(simulatedRail(*this, side, nic, can)));
  }
  own.host.allInterfaces = own.host.interfaces;
  own.device.members = shape_.members;
  own.device.firstFallback = shape_.rdma ? shape_.members + shape_.standbys : 0;
  own.sockets = simulatedSockets(*this, side);
  own.plane.emplace(own.host, tunerDigest_, *own.sockets, [] {});
}

Result<bool> World::open(Link& link, size_t side) {
  if (link.end(side) != nullptr) return true;
  if (side == kSender) {
    auto sender = link.attempt->poll();
    BRAID_TRY(sender.status());
    link.sender = *sender;
  } else {
    auto accepted = hosts_[kReceiver].plane->directory.take(link.listener);
    BRAID_TRY(accepted.status());
    link.receiver = accepted->connection;
  }
  return link.end(side) != nullptr;
}

void World::stir() {
  network.stir();
  for (const size_t side : {kSender, kReceiver}) {
    if (processes[side] == Process::kRunning && network.below(4) != 0) serve(side);
  }
}

void World::serve(size_t side) {
  SimulatedHost& own = hosts_[side];
  for (auto& backlog = network.backlogs[side]; !backlog.empty(); backlog.pop_front()) {
    const std::array<Flow::End, 2>& ends = backlog.front()->ends;
    own.callers.emplace_back(*own.plane, simulatedSocket(*this, backlog.front(), side),
                             Endpoint{addressOf(1 - side, ends[1 - side].nic), 2}, ends[side].nic);
  }
  own.callers.remove_if(
      [](ServerHandshake& caller) { return caller.advance() != ServerHandshake::Outcome::kPending; });
  own.plane->work.runAll();
}

void World::tick() {
  SimulatedNetwork::pass(timing::kTick);
  for (const size_t side : {kSender, kReceiver}) {
    if (processes[side] != Process::kRunning) continue;
    for (WatchedRail& rail : hosts_[side].rails) rail.refresh();
    hosts_[side].plane->peers.onTick(SimulatedNetwork::now());
    for (const Link& link : links) {
      if (side == kSender && !link.sender) link.attempt->onTick();
      if (link.end(side) != nullptr) link.end(side)->onTick();
    }
  }
}

// The seam sends nothing for a process that has ended, so only its kernel's closing shows.
void World::kill(size_t side) {
  processes[side] = Process::kEnded;
  network.listens[side] = false;
  for (Link& link : links) {
    if (side == kSender) link.attempt.reset();
    side == kSender ? link.sender.reset() : link.receiver.reset();
  }
  for (auto& backlog = network.backlogs[side]; !backlog.empty(); backlog.pop_front()) {
    backlog.front()->ends[side].resetsOnClose = true;
    network.close(*backlog.front(), side);
  }
  hosts_[side].callers.clear();
  hosts_[side].plane.reset();
}

size_t World::openSockets(size_t side) const {
  return std::ranges::count_if(network.flows,
                               [&](const auto& flow) { return !flow->rdma && flow->ends[side].open; });
}

void World::noteMessageLane(size_t nic, bool rdma) {
  if (rdma != shape_.rdma) network.see("it fell back");
  nicInUse_ = nic;
  ++messageLanes;
}

}  // namespace braid::test
