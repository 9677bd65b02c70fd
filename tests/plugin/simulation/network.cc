#include "tests/plugin/simulation/network.h"

#include <algorithm>
#include <cstring>

#include "plugin/base/config/timing.h"

namespace braid::test {
namespace {

using namespace std::chrono_literals;
using PacketKind = Flow::Packet::Kind;

constexpr Duration kFirstTimeout = 200ms;
constexpr Duration kSynTimeout = 1s;
constexpr uint32_t kRdmaRetries = 7;
constexpr uint32_t kOrphanRetries = 8;

Time simulatedTime;

Status wasReset() { return {Blame::kPeer, "it was reset", Code::kReset}; }

}  // namespace

SimulatedNetwork::SimulatedNetwork(uint32_t seed, size_t nicCount, Sightings& sightings)
    : nics(nicCount), random_(seed), sightings_(sightings) {
  simulatedTime = Time(1h);
  timing::clock = now;
}

SimulatedNetwork::~SimulatedNetwork() { timing::clock = Clock::now; }

Time SimulatedNetwork::now() { return simulatedTime; }

void SimulatedNetwork::pass(Duration time) { simulatedTime += time; }

void SimulatedNetwork::step() {
  trace = trace * 1099511628211 + random_() + now().time_since_epoch().count();
  if (onStep) onStep();
}

std::shared_ptr<Flow> SimulatedNetwork::newFlow() {
  auto flow = flows.emplace_back(std::make_shared<Flow>());
  for (Flow::End& end : flow->ends) end.heardAt = now();
  return flow;
}

std::shared_ptr<Flow> SimulatedNetwork::connect(size_t side, size_t ownNic, size_t peerNic) {
  auto flow = newFlow();
  flow->ends[side].nic = ownNic;
  flow->ends[side].established = false;
  flow->ends[1 - side].nic = peerNic;
  flow->ends[1 - side].open = false;
  send(*flow, side, {PacketKind::kSyn});
  return flow;
}

// A packet counts as acknowledged when it lands, so its delay stands for the round trip.
void SimulatedNetwork::send(Flow& flow, size_t side, Flow::Packet packet) {
  queueEmptyAt_ = std::max(queueEmptyAt_, now()) + weather_.timeForByte * (packet.payload.size() + 60);
  packet.sentAt = now();
  packet.due = dueOf(flow.ends[side]);
  flow.ends[side].flying.push_back(std::move(packet));
}

Time SimulatedNetwork::dueOf(const Flow::End& source) const {
  return std::max({queueEmptyAt_, nics[source.nic].queueEmptyAt, now()}) + weather_.delay;
}

// What is on the wire keeps coming after its end has closed. Only the other end's fence stops it.
void SimulatedNetwork::close(Flow& flow, size_t side) {
  Flow::End& own = flow.ends[side];
  own.open = false;
  if (!flow.rdma && own.established && own.error.ok() && !own.resetsOnClose && own.arrived.empty())
    return send(flow, side, {PacketKind::kFin});
  own.flying.resize(passes(flow) ? below(own.flying.size() + 1) : 0, {});
  const Status& others = flow.ends[1 - side].error;
  if (!flow.rdma && passes(flow) && own.flying.empty() && others.ok()) flow.ends[1 - side].error = wasReset();
}

bool SimulatedNetwork::passes(const Flow& flow) const {
  const auto works = [&](size_t side) {
    const Nic& nic = nics[flow.ends[side].nic];
    return nic.up[side] && !nic.dropping;
  };
  return !flow.severed && works(kSender) && works(kReceiver);
}

void SimulatedNetwork::stir() {
  for (size_t index = 0; index < flows.size(); ++index) {
    const std::shared_ptr<Flow> flow = flows[index];
    for (const size_t side : {kSender, kReceiver}) {
      carry(flow, side);
      keepAlive(*flow, side);
    }
  }
  std::erase_if(flows, [](const auto& flow) {
    return std::ranges::none_of(flow->ends, [](const Flow::End& end) { return end.open; });
  });
}

void SimulatedNetwork::carry(const std::shared_ptr<Flow>& flow, size_t from) {
  Flow::End& source = flow->ends[from];
  while (!source.flying.empty() && source.error.ok() &&
         now() >= std::max(source.flying.front().due, source.retryAt) && below(4) != 0 &&
         !isLost(*flow, from)) {
    Flow::Packet packet = std::move(source.flying.front());
    source.flying.pop_front();
    if (std::exchange(source.retries, 0) == 0) source.roundTrip = packet.due - packet.sentAt;
    source.acknowledgedAt = source.heardAt = flow->ends[1 - from].heardAt = now();
    land(flow, from, std::move(packet));
    step();
  }
}

bool SimulatedNetwork::isLost(Flow& flow, size_t from) {
  Flow::End& source = flow.ends[from];
  const PacketKind kind = source.flying.front().kind;
  const bool swallowed = kind == PacketKind::kFrame && nics[source.nic].swallowing;
  // More losses in a row would be an outage.
  const bool unlucky = weather_.lossOneIn > 0 && source.retries < 2 && below(weather_.lossOneIn) == 0;
  if (passes(flow) && !swallowed && !unlucky) return false;
  if (unlucky) see("a packet was lost");
  if (flow.severed && !flow.rdma && nics[source.nic].up[from] && below(4) == 0) source.error = wasReset();
  if (flow.rdma && source.retries == kRdmaRetries) source.error = {Blame::kPeer, "its retries have run out"};
  const Duration timeout = kind <= PacketKind::kSynAck ? kSynTimeout : kFirstTimeout + source.roundTrip;
  source.retryAt = now() + timeout * (1 << std::min(source.retries++, flow.rdma ? 2U : 9U));
  if (!source.open && (flow.rdma || source.resetsOnClose || source.retries > kOrphanRetries))
    source.flying.clear();
  return true;
}

void SimulatedNetwork::land(const std::shared_ptr<Flow>& flow, size_t from, Flow::Packet packet) {
  Flow::End& source = flow->ends[from];
  Flow::End& target = flow->ends[1 - from];
  const Frame& frame = packet.frame;
  if (packet.kind == PacketKind::kSyn) {
    if (!listens[1 - from] || nics[target.nic].refusing) {
      source.error = {Blame::kPeer, "it was refused", Code::kRefused};
    } else if (source.open) {
      target.open = true;
      backlogs[1 - from].push_back(flow);
      send(*flow, 1 - from, {PacketKind::kSynAck});
    }
  } else if (!target.open) {
    if (packet.kind == PacketKind::kFrame && frame.kind == Frame::Kind::kChunk)
      see("a late write met a fence");
    if (packet.kind == PacketKind::kFin) return;
    source.error = wasReset();
    target.flying.clear();
  } else if (packet.kind == PacketKind::kSynAck) {
    target.established = true;
  } else if (packet.kind == PacketKind::kFin) {
    if (target.error.ok()) target.closedByPeer = true;
  } else {
    if (packet.kind == PacketKind::kFrame && frame.kind == Frame::Kind::kChunk && flow->rdma) {
      if (frame.target.window.key != keyOf(target.nic)) {
        problem = "a chunk brought another NIC's key";
        return;
      }
      if (!source.open) see("a late write landed before the fence");
      std::memcpy(reinterpret_cast<std::byte*>(frame.target.window.address) + frame.target.offset,
                  packet.payload.data(), frame.size);
    }
    source.framesDelivered += packet.kind == PacketKind::kFrame ? 1 : 0;
    target.arrived.push_back(std::move(packet));
  }
}

void SimulatedNetwork::keepAlive(Flow& flow, size_t side) {
  Flow::End& own = flow.ends[side];
  const Flow::End& other = flow.ends[1 - side];
  if (!own.open || !own.established || !own.error.ok()) return;
  if (!own.flying.empty() || now() - own.heardAt < (own.probing ? Duration(1s) : own.keepaliveIdle))
    return own.probedAt.reset();
  if (!own.probedAt) own.probeDue = dueOf(own);
  own.probedAt = own.probedAt.value_or(now());
  if (now() < own.probeDue) return;
  if (!passes(flow)) {
    own.probeDue = now() + 1s;
    if (flow.severed && nics[own.nic].up[side] && below(4) == 0) own.error = wasReset();
    return;
  }
  if (!other.open && other.flying.empty()) own.error = wasReset();
  own.heardAt = now();
  own.probedAt.reset();
}

Health SimulatedNetwork::health(Flow& flow, size_t side, bool probing) {
  Flow::End& own = flow.ends[side];
  own.probing = probing;
  Health health{.ended = !own.error.ok(), .sinceHeard = now() - own.heardAt, .roundTrip = own.roundTrip};
  if (!own.flying.empty()) {
    health.overdue = now() - std::max(own.flying.front().sentAt, own.acknowledgedAt);
    health.packetBytes = own.flying.front().kind == PacketKind::kFrame ? 9000 : 100;
  } else if (own.probedAt) {
    health.overdue = now() - *own.probedAt;
  }
  // The kernel retransmits into a queue too.
  if (!flow.rdma) health.retries = std::bit_width<uint64_t>(health.overdue / (kFirstTimeout + own.roundTrip));
  return health;
}

void SimulatedNetwork::reset(Flow& flow, bool senderSees, bool receiverSees) {
  flow.severed = true;
  if (!flow.ends[kReceiver].flying.empty()) see("a report was lost");
  for (const size_t side : {kSender, kReceiver}) {
    Flow::End& end = flow.ends[side];
    if (!(side == kSender ? senderSees : receiverSees)) continue;
    end.error = wasReset();
    if (below(flow.rdma ? 8 : 2) != 0) continue;
    // No NIC should do so. It may end the job, but never in wrong data or a hang.
    lostConfirmedData |= flow.rdma && side == kReceiver && !end.arrived.empty();
    end.arrived.clear();
  }
}

}  // namespace braid::test
