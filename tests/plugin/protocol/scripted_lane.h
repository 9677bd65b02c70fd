// Lanes in memory, which deliver as slowly and unevenly as a seed says.
#pragma once

#include <cstring>
#include <deque>
#include <random>

#include "plugin/core/connection/recv_connection.h"
#include "plugin/core/connection/send_connection.h"

namespace braid::test {

// One direction of a lane.
struct Wire {
  struct Carried {
    Frame frame;
    std::vector<std::byte> payload;
  };

  void put(const Frame& frame) { frames.push_back({frame, {frame.data, frame.data + frame.size}}); }

  std::deque<Carried> frames;
  uint64_t taken = 0;
  uint64_t delivered = 0;
  bool ended = false;
};

struct Script {
  std::mt19937 random;
  bool dawdles = false;      // lanes take and deliver a random part of what they could
  bool settlesLate = false;  // as on RDMA, a frame is safe only once it has been delivered

  size_t share(size_t all) {
    return dawdles && random() % 2 == 0 ? random() % (std::min<size_t>(all, 3) + 1) : all;
  }
};

class ScriptedLane final : public Lane {
 public:
  ScriptedLane(Script& script, Wire& out, Wire& in) : script_(script), out_(out), in_(in) {}
  ~ScriptedLane() override { out_.ended = true; }

  Result<size_t> send(std::span<const Frame> frames) override {
    const size_t count = script_.share(frames.size());
    for (const Frame& frame : frames.first(count)) out_.put(frame);
    out_.taken += count;
    return count;
  }

  uint64_t settled() override { return script_.settlesLate ? out_.delivered : out_.taken; }

  Status poll(LaneSink& sink) override {
    for (size_t count = script_.share(in_.frames.size()); count > 0; --count, ++in_.delivered) {
      if (!sink.wantsMore() && script_.random() % 4 != 0) return {};
      const Wire::Carried carried = std::move(in_.frames.front());
      in_.frames.pop_front();
      BRAID_TRY(deliver(carried, sink));
    }
    return in_.frames.empty() && in_.ended ? Status(Blame::kPeer, "the lane ended") : Status();
  }

 private:
  static Status deliver(const Wire::Carried& carried, LaneSink& sink) {
    const Frame& frame = carried.frame;
    if (frame.kind == Frame::Kind::kPacket) {
      auto place = sink.placePacket(frame.label, frame.size);
      BRAID_TRY(place.status());
      if (frame.size > 0) std::memcpy(*place, carried.payload.data(), frame.size);
      return sink.packetLanded(frame.label, frame.size);
    }
    if (frame.target.offset % kLineBytes != 0) return malformed("a cut inside a line");
    std::byte* place = sink.locateChunk(frame.target.slot, frame.target.offset, frame.size);
    if (place == nullptr) return malformed("no grant covers a chunk");
    std::memcpy(place, carried.payload.data(), frame.size);
    return sink.chunkLanded(frame.target.slot, frame.size);
  }

  Script& script_;
  Wire& out_;
  Wire& in_;
};

class ScriptedRail final : public Rail {
 public:
  ScriptedRail()
      : Rail({.transportName = "script", .name = "rail", .capabilities = {.minChunkBytes = 16 << 10}}) {}

  Result<std::unique_ptr<LaneSetup>> openLane(const LaneSpec& /*spec*/) override {
    return Status(Blame::kUsage, "scripted lanes are attached by hand");
  }
  Result<std::unique_ptr<Region>> registerMemory(const Memory& /*memory*/) override {
    return std::make_unique<Region>();
  }
};

// Core's two ends over scripted lanes. Lane 0 is the message lane, and the others are bulk lanes.
class ScriptedLink {
 public:
  explicit ScriptedLink(uint32_t seed = 0, uint8_t bulkLanes = 0,
                        wire::EagerLimits limits = wire::kNearLimits)
      : script{std::mt19937(seed)}, forward(bulkLanes + 1), backward(bulkLanes + 1) {
    receiver = std::make_shared<RecvConnection>(peerPathsOf("the sender"));
    sender = std::make_shared<SendConnection>(peerPathsOf("the receiver"), limits, bulkLanes);
    sender->start(open(0));
  }

  // The background thread's turn.
  void tick() {
    receiver->onTick();
    sender->onTick();
    work_.runAll();
  }

  Script script;
  std::vector<Wire> forward;
  std::vector<Wire> backward;

 private:
  // Bulk lanes open at once. No other call is answered: tests/plugin/simulation has the faults.
  class ScriptedDial final : public Dial {
   public:
    ScriptedDial(ScriptedLink& link, DialRequest dialRequest)
        : link_(link), dialRequest_(std::move(dialRequest)) {}
    Stage advance() override {
      return dialRequest_.purpose == DialRequest::Purpose::kBulkLane ? Stage::kReady : Stage::kConnecting;
    }
    CloseRecord failure() const override { return {}; }
    Result<OpenedLane> commit() override { return link_.open(dialRequest_.bulkIndex + 1); }

   private:
    ScriptedLink& link_;
    DialRequest dialRequest_;
  };

  class ScriptedDialFactory final : public DialFactory {
   public:
    explicit ScriptedDialFactory(ScriptedLink& link) : link_(link) {}
    std::unique_ptr<Dial> dial(const Path& /*path*/, const DialRequest& dialRequest) override {
      return std::make_unique<ScriptedDial>(link_, dialRequest);
    }

   private:
    ScriptedLink& link_;
  };

  PeerPaths peerPathsOf(const char* peer) {
    return {std::make_shared<Peer>(work_),
            peer,
            {{&rail_}},
            {Path()},
            std::make_unique<ScriptedDialFactory>(*this)};
  }

  // Gives the sender's end.
  OpenedLane open(uint8_t lane) {
    const auto end = [&](std::vector<Wire>& out, std::vector<Wire>& in) {
      return OpenedLane{std::make_unique<ScriptedLane>(script, out[lane], in[lane]), nullptr,
                        lane == 0 ? LaneRole::kMessages : LaneRole::kBulk, static_cast<uint8_t>(lane - 1)};
    };
    receiver->attach(end(backward, forward));
    return end(forward, backward);
  }

  WorkQueue work_;
  WatchedRail rail_{std::make_unique<ScriptedRail>()};

 public:
  std::shared_ptr<SendConnection> sender;
  std::shared_ptr<RecvConnection> receiver;
};

}  // namespace braid::test
