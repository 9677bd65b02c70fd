// The rails, lanes and calls through which core sees the simulated world.
#include <cstring>

#include "tests/plugin/simulation/world.h"

namespace braid::test {
namespace {

class SimulatedRegion final : public Region {
 public:
  explicit SimulatedRegion(size_t nic) : nic(nic) {}
  Window expose(const std::byte* data) const override {
    return {reinterpret_cast<uintptr_t>(data), keyOf(nic)};
  }

  size_t nic;
};

class SimulatedRail final : public Rail {
 public:
  SimulatedRail(World& world, size_t side, size_t nic, const Capabilities& can)
      : Rail({.transportName = "simulation", .name = "nic" + std::to_string(nic), .capabilities = can}),
        world_(world),
        side_(side),
        nic_(nic) {}

  bool linkIsUp() const override { return world_.nics[nic_].up[side_]; }
  Result<std::unique_ptr<LaneSetup>> openLane(const LaneSpec& /*spec*/) override {
    return Status(Blame::kUsage, "simulated lanes come from simulated calls");
  }
  Result<std::unique_ptr<Region>> registerMemory(const Memory& /*memory*/) override {
    return {std::make_unique<SimulatedRegion>(nic_)};
  }

 private:
  World& world_;
  size_t side_;
  size_t nic_;
};

class SimulatedLane final : public Lane {
 public:
  SimulatedLane(World& world, std::shared_ptr<Cable> cable, size_t side)
      : world_(world),
        cable_(std::move(cable)),
        end_(cable_->ends[side]),
        rdma_(world.nics[cable_->nic].rdma),
        onlyWrites_(!rdma_ && (side == kSender) != (cable_->role == LaneRole::kReturn)) {}
  ~SimulatedLane() override { end_.open = false; }

  Result<size_t> send(std::span<const Frame> frames) override {
    size_t taken = 0;
    for (; taken < frames.size() && !end_.broken && world_.below(8) != 0; ++taken) {
      const Frame& frame = frames[taken];
      if (frame.kind == Frame::Kind::kChunk &&
          static_cast<const SimulatedRegion*>(frame.region)->nic != cable_->nic)
        world_.problem = "a chunk came with another NIC's registration";
      if (frame.kind == Frame::Kind::kPacket && wire::kindOf(frame.label) == wire::Kind::kResumeTorn)
        world_.see("a torn message was resumed");
      end_.flying.push_back({frame, {frame.data, frame.data + frame.size}});
      ++end_.taken;
      world_.step();
    }
    if (taken == 0 && end_.broken) return Status(Blame::kPeer, "the lane was reset");
    return taken;
  }

  uint64_t settled() override { return rdma_ ? end_.delivered : end_.taken; }

  Status poll(LaneSink& sink) override {
    if (onlyWrites_) return {};
    while (half_ || !end_.arrived.empty()) {
      if (world_.below(8) == 0 || (!half_ && !sink.wantsMore())) return {};
      if (half_ && end_.broken && cable_->severed) break;
      BRAID_TRY(half_ ? finishFrame(sink) : beginFrame(sink));
      world_.step();
    }
    return end_.broken ? Status(Blame::kPeer, "the lane was reset") : Status();
  }

  Duration silence(Time now) override {
    if (end_.broken) return Duration::max();
    if (world_.passes(*cable_)) return {};
    cable_->silentSince = cable_->silentSince.value_or(now);
    return now - *cable_->silentSince;
  }

 private:
  // A stream places a frame in two halves, and may end between them.
  Status beginFrame(LaneSink& sink) {
    half_ = std::move(end_.arrived.front());
    end_.arrived.pop_front();
    const Frame& frame = half_->frame;
    if (frame.kind == Frame::Kind::kPacket) {
      auto place = sink.placePacket(frame.label, frame.size);
      BRAID_TRY(place.status());
      place_ = *place;
    } else if (!rdma_) {
      place_ = sink.locateChunk(frame.target.slot, frame.target.offset, frame.size);
      if (place_ == nullptr || frame.target.offset % kLineBytes != 0) return malformed("a stray chunk");
    }
    if (rdma_) return finishFrame(sink);
    if (frame.size > 0) std::memcpy(place_, half_->payload.data(), frame.size / 2);
    return {};
  }

  Status finishFrame(LaneSink& sink) {
    const Cable::Carried carried = std::move(*half_);
    half_.reset();
    const Frame& frame = carried.frame;
    const bool isPacket = frame.kind == Frame::Kind::kPacket;
    if (frame.size > 0 && (isPacket || !rdma_)) std::memcpy(place_, carried.payload.data(), frame.size);
    return isPacket ? sink.packetLanded(frame.label, frame.size)
                    : sink.chunkLanded(frame.target.slot, frame.size);
  }

  World& world_;
  std::shared_ptr<Cable> cable_;
  Cable::End& end_;
  bool rdma_;
  bool onlyWrites_;
  std::optional<Cable::Carried> half_;
  std::byte* place_ = nullptr;
};

class SimulatedDial final : public Dial {
 public:
  SimulatedDial(World& world, std::shared_ptr<PendingDial> dial) : world_(world), dial_(std::move(dial)) {}

  Stage advance() override { return dial_->stage; }
  CloseRecord failure() const override { return dial_->failure; }

  // Of two lanes, the first may have reached the receiver when the second fails.
  Result<std::vector<OpenedLane>> commit() override {
    std::vector<OpenedLane> lanes = world_.lay(dial_->nic, dial_->dialRequest);
    if (world_.below(32) != 0) return lanes;
    world_.cables.back()->severed = true;
    return Status(Blame::kPeer, "the commit was reset");
  }

 private:
  World& world_;
  std::shared_ptr<PendingDial> dial_;
};

class SimulatedDialFactory final : public DialFactory {
 public:
  SimulatedDialFactory(World& world, size_t side) : world_(world), side_(side) {}

  std::unique_ptr<Dial> dial(const Path& path, const DialRequest& dialRequest) override {
    return std::make_unique<SimulatedDial>(world_, world_.ring(side_, path.ownRail, dialRequest));
  }

 private:
  World& world_;
  size_t side_;
};

}  // namespace

std::unique_ptr<Rail> simulatedRail(World& world, size_t side, size_t nic, const Capabilities& can) {
  return std::make_unique<SimulatedRail>(world, side, nic, can);
}

std::unique_ptr<Lane> simulatedLane(World& world, std::shared_ptr<Cable> cable, size_t side) {
  return std::make_unique<SimulatedLane>(world, std::move(cable), side);
}

std::unique_ptr<DialFactory> simulatedDialFactory(World& world, size_t side) {
  return std::make_unique<SimulatedDialFactory>(world, side);
}

}  // namespace braid::test
