// The sockets, rails and lanes through which core sees the simulated network.
#include <cstring>

#include "plugin/base/util/bytes.h"
#include "tests/plugin/simulation/world.h"

namespace braid::test {
namespace {

constexpr Duration kRdmaSetupLimit = std::chrono::seconds(10);

Status endingOf(const Flow::End& end) {
  return end.closedByPeer ? Status(Blame::kPeer, "the peer closed it", Code::kClosed) : end.error;
}

// A process's hold on its end of a flow.
class FlowEnd {
 public:
  FlowEnd(World& world, std::shared_ptr<Flow> flow, size_t side)
      : world(world), flow(std::move(flow)), side(side) {}
  FlowEnd(const FlowEnd&) = delete;
  ~FlowEnd() {
    if (flow) world.network.close(*flow, side);
  }

  Flow::End& operator*() const { return flow->ends[side]; }
  Flow::End* operator->() const { return &flow->ends[side]; }
  bool runs() const { return world.processes[side] != World::Process::kEnded; }
  void resetOnClose() const {
    if (flow && runs()) flow->ends[side].resetsOnClose = true;
  }

  World& world;
  std::shared_ptr<Flow> flow;
  const size_t side;
};

class SimulatedSocket final : public Socket {
 public:
  SimulatedSocket(World& world, std::shared_ptr<Flow> flow, size_t side)
      : end_(world, std::move(flow), side) {}

  Result<size_t> send(std::span<const std::byte> bytes) override {
    BRAID_TRY(end_->error);
    if (!end_->established || !end_.runs()) return size_t{0};
    end_.world.network.send(*end_.flow, end_.side,
                            {Flow::Packet::Kind::kBytes, {}, {bytes.begin(), bytes.end()}});
    return bytes.size();
  }

  Result<size_t> receive(std::span<std::byte> room) override {
    if (end_->arrived.empty() || end_->arrived.front().kind != Flow::Packet::Kind::kBytes) {
      BRAID_TRY(endingOf(*end_));
      return size_t{0};
    }
    std::vector<std::byte>& bytes = end_->arrived.front().payload;
    const size_t size =
        std::min(room.size(), end_.world.network.below(8) == 0 ? bytes.size() / 2 + 1 : bytes.size());
    std::copy_n(bytes.begin(), size, room.begin());
    bytes.erase(bytes.begin(), bytes.begin() + static_cast<ptrdiff_t>(size));
    if (bytes.empty()) end_->arrived.pop_front();
    return size;
  }

  Health health(bool probing) override { return SimulatedNetwork::health(*end_.flow, end_.side, probing); }
  void probeWhenIdleFor(std::chrono::seconds idle) override { end_->keepaliveIdle = idle; }
  bool isAcknowledged() override { return end_->flying.empty(); }
  void resetOnClose() override { end_.resetOnClose(); }

  Fd release() override {
    end_.world.released = std::move(end_.flow);
    return {};
  }

 private:
  FlowEnd end_;
};

class SimulatedSockets final : public Sockets {
 public:
  SimulatedSockets(World& world, size_t side) : world_(world), side_(side) {}

  Result<std::unique_ptr<Socket>> connect(const Route& route) override {
    const size_t peerNic = route.destination.address.bytes[2];
    const size_t ownNic = route.bound() ? route.source.address.bytes[2] : peerNic;
    return simulatedSocket(world_, world_.network.connect(side_, ownNic, peerNic), side_);
  }

  Result<RailList> railListOf(const Device& device) override {
    std::vector<RailList::Entry> entries;
    for (const WatchedRail* rail : device.rails) {
      const RailInfo& info = rail->rail().info();
      entries.push_back({info.fabric, rail->id(), {ListenAddress{addressOf(side_, info.interface), 1, 1}}});
    }
    return RailList::of(entries, device.members);
  }

 private:
  World& world_;
  size_t side_;
};

class SimulatedRegion final : public Region {
 public:
  explicit SimulatedRegion(size_t nic) : nic(nic) {}
  Window expose(const std::byte* data) const override {
    return {reinterpret_cast<uintptr_t>(data), keyOf(nic)};
  }

  size_t nic;
};

class SimulatedLane final : public Lane {
 public:
  // A queue pair's `socket` only tells of the other end's going.
  SimulatedLane(World& world, size_t side, std::shared_ptr<Flow> flow, std::shared_ptr<Flow> socket)
      : network_(world.network),
        end_(world, std::move(flow), side),
        socket_(world, std::move(socket), side) {}

  Result<size_t> send(std::span<const Frame> frames) override {
    size_t taken = 0;
    for (; taken < frames.size() && end_->error.ok() && network_.below(8) != 0; ++taken) {
      const Frame& frame = frames[taken];
      if (isRdma() && frame.kind == Frame::Kind::kChunk &&
          static_cast<const SimulatedRegion*>(frame.region)->nic != end_->nic) {
        network_.problem = "a chunk came with another NIC's registration";
      }
      network_.send(*end_.flow, end_.side,
                    {Flow::Packet::Kind::kFrame, frame, {frame.data, frame.data + frame.size}});
      ++taken_;
      network_.step();
    }
    if (taken == 0) BRAID_TRY(end_->error);
    return taken;
  }

  uint64_t settled() override { return isRdma() ? end_->framesDelivered : taken_; }

  Status poll(LaneSink& sink) override {
    if (!isRdma() && end_.side == kSender) return {};
    while (half_ || !end_->arrived.empty()) {
      if (network_.below(8) == 0 || (!half_ && !sink.wantsMore())) return {};
      if (half_ && !end_->error.ok() && end_.flow->severed) {
        network_.see("a message was torn");
        break;
      }
      BRAID_TRY(half_ ? finishFrame(sink) : beginFrame(sink));
      network_.step();
    }
    BRAID_TRY(endingOf(*end_));
    return socket_.flow ? endingOf(*socket_) : Status();
  }

  Status drain(LaneSink& sink) override {
    for (bool refused = !isRdma(); !refused && !end_->arrived.empty(); refused = !beginFrame(sink).ok()) {
      if (end_->arrived.front().frame.kind == Frame::Kind::kChunk)
        network_.see("a confirmed chunk was drained");
    }
    return {};
  }

  Health health(Attention attention, Time /*now*/) override {
    return SimulatedNetwork::health(*end_.flow, end_.side, attention == Attention::kProbing);
  }

  void abandon() override {
    end_.resetOnClose();
    socket_.resetOnClose();
  }

 private:
  bool isRdma() const { return end_.flow->rdma; }

  // A stream places a frame in two halves, and may end between them.
  Status beginFrame(LaneSink& sink) {
    half_ = std::move(end_->arrived.front());
    end_->arrived.pop_front();
    const Frame& frame = half_->frame;
    if (frame.kind == Frame::Kind::kPacket) {
      auto place = sink.placePacket(frame.label, frame.size);
      BRAID_TRY(place.status());
      place_ = *place;
    } else if (!isRdma()) {
      place_ = sink.locateChunk(frame.target.slot, frame.target.offset, frame.size);
      if (place_ == nullptr || frame.target.offset % kLineBytes != 0) return malformed("a stray chunk");
    }
    if (frame.claims) {
      network_.see("a chunk was its own claim");
      BRAID_TRY(sink.claimed(frame.target.slot, frame.size));
    }
    if (isRdma()) return finishFrame(sink);
    if (frame.size > 0) std::memcpy(place_, half_->payload.data(), frame.size / 2);
    return {};
  }

  Status finishFrame(LaneSink& sink) {
    const Flow::Packet packet = std::move(*half_);
    half_.reset();
    const Frame& frame = packet.frame;
    const bool isPacket = frame.kind == Frame::Kind::kPacket;
    if (frame.size > 0 && (isPacket || !isRdma())) std::memcpy(place_, packet.payload.data(), frame.size);
    return isPacket ? sink.packetLanded(frame.label, frame.size)
                    : sink.chunkLanded(frame.target.slot, frame.size);
  }

  SimulatedNetwork& network_;
  FlowEnd end_;
  FlowEnd socket_;
  uint64_t taken_ = 0;
  std::optional<Flow::Packet> half_;
  std::byte* place_ = nullptr;
};

// The sender makes a queue pair's flow, and its offer says where the receiver finds it.
class SimulatedSetup final : public LaneSetup {
 public:
  SimulatedSetup(World& world, size_t side, size_t nic, LaneRole role, bool rdma)
      : world_(world), queuePair_(world, nullptr, side), nic_(nic), role_(role), rdma_(rdma) {
    if (!rdma || side != kSender) return;
    queuePair_.flow = world.network.newFlow();
    queuePair_.flow->rdma = true;
    queuePair_->nic = nic;
    queuePair_.flow->ends[kReceiver].open = false;
    put(offer_.data(), world.queuePairs.size());
    world.queuePairs.push_back(queuePair_.flow);
  }

  Offer offer() const override { return offer_; }

  Status meet(const Offer& peers) override {
    metAt_ = SimulatedNetwork::now();
    if (!rdma_ || queuePair_.side == kSender) return {};
    size_t number = 0;
    std::memcpy(&number, peers.data(), sizeof number);
    queuePair_.flow = world_.queuePairs.at(number).lock();
    if (!queuePair_.flow) queuePair_.flow = world_.network.newFlow();
    queuePair_.flow->rdma = queuePair_->open = true;
    queuePair_->nic = nic_;
    return {};
  }

  Result<bool> ready() override {
    if (!rdma_ || queuePair_.side == kReceiver || world_.network.passes(*queuePair_.flow)) return true;
    if (SimulatedNetwork::now() - metAt_ < kRdmaSetupLimit) return false;
    return Status(Blame::kPeer, "TCP reaches the peer but RDMA does not");
  }

  std::unique_ptr<Lane> finish(Fd /*socket*/) override {
    FlowEnd socket(world_, std::move(world_.released), queuePair_.side);
    const std::shared_ptr<Flow> flow = std::move(rdma_ ? queuePair_.flow : socket.flow);
    const size_t nic = flow->ends[kSender].nic;
    flow->carriesMessages = role_ == LaneRole::kMessages;
    if (socket.side == kSender && flow->carriesMessages) world_.noteMessageLane(nic, rdma_);
    if (socket.side == kSender && nic != world_.nicInUse())
      world_.network.see("a bulk lane opened on another member");
    return std::make_unique<SimulatedLane>(world_, socket.side, flow,
                                           flow->carriesMessages ? std::move(socket.flow) : nullptr);
  }

 private:
  World& world_;
  FlowEnd queuePair_;
  size_t nic_;
  LaneRole role_;
  bool rdma_;
  Offer offer_{};
  Time metAt_{};
};

class SimulatedRail final : public Rail {
 public:
  SimulatedRail(World& world, size_t side, size_t nic, const Capabilities& can)
      : Rail({.fabric = fabricNamed(can.ridesHandshake ? "TCP" : "RDMA"),
              .transportName = "simulation",
              .name = "nic" + std::to_string(nic),
              .interface = nic,
              .capabilities = can}),
        world_(world),
        side_(side) {}

  bool linkIsUp() const override { return world_.network.nics[info().interface].up[side_]; }
  Result<std::unique_ptr<LaneSetup>> openLane(const LaneSpec& spec) override {
    return {std::make_unique<SimulatedSetup>(world_, side_, info().interface, spec.role,
                                             !info().capabilities.ridesHandshake)};
  }
  Result<std::unique_ptr<Region>> registerMemory(const Memory& /*memory*/) override {
    return {std::make_unique<SimulatedRegion>(info().interface)};
  }

 private:
  World& world_;
  size_t side_;
};

}  // namespace

std::unique_ptr<Sockets> simulatedSockets(World& world, size_t side) {
  return std::make_unique<SimulatedSockets>(world, side);
}

std::unique_ptr<Socket> simulatedSocket(World& world, std::shared_ptr<Flow> flow, size_t side) {
  return std::make_unique<SimulatedSocket>(world, std::move(flow), side);
}

std::unique_ptr<Rail> simulatedRail(World& world, size_t side, size_t nic, const Capabilities& can) {
  return std::make_unique<SimulatedRail>(world, side, nic, can);
}

}  // namespace braid::test
