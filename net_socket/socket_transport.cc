#include "net_socket/socket_transport.h"

#include "net_socket/direct_lanes.h"
#include "net_socket/stream_plan.h"
#include "net_socket/worker_lanes.h"
#include "net_socket/zero_copy.h"
#include "plugin/base/util/text.h"

namespace braid::socket {
namespace {

constexpr int kUnknownSpeedMbps = 10000;  // as stock reports it

struct StreamOptions {
  WriterOptions writer;
  int workers;
  std::string nicPath;  // in sysfs
};

// The handshake's socket is the stream, so there is nothing to agree on.
class StreamSetup final : public LaneSetup {
 public:
  StreamSetup(const LaneSpec& spec, const StreamOptions& options) : spec_(spec), options_(options) {}

  Offer offer() const override { return {}; }
  Status meet(const Offer& /*peers*/) override { return {}; }
  Result<bool> ready() override { return true; }

  std::unique_ptr<Lane> finish(Fd socket) override {
    const bool writes = spec_.side == Side::kSender;
    if (spec_.role == LaneRole::kBulk && options_.workers > 0 &&
        perProcess<WorkerPool>().start(options_.workers, options_.nicPath)) {
      auto& pool = perProcess<WorkerPool>();
      return writes ? workerWritingLane(std::move(socket), options_.writer.compression, pool)
                    : workerReadingLane(std::move(socket), pool);
    }
    return writes ? directWritingLane(std::move(socket), options_.writer)
                  : directReadingLane(std::move(socket));
  }

 private:
  LaneSpec spec_;
  const StreamOptions& options_;
};

class SocketRail final : public Rail {
 public:
  SocketRail(RailInfo info, StreamOptions options) : Rail(std::move(info)), options_(std::move(options)) {}

  bool linkIsUp() const override { return hasLink(info().name); }

  Result<std::unique_ptr<LaneSetup>> openLane(const LaneSpec& spec) override {
    return {std::make_unique<StreamSetup>(spec, options_)};
  }

  Result<std::unique_ptr<Region>> registerMemory(const Memory& memory) override {
    if (memory.kind != MemoryKind::kHost) {
      return Status(Blame::kUsage,
                    "TCP cannot reach GPU memory, and no RDMA works between this host and the peer. Fix the "
                    "RDMA, or set NCCL_BRAID_TRANSPORT=socket on every rank");
    }
    return std::make_unique<Region>();
  }

 private:
  const StreamOptions options_;
};

std::string summaryOf(const Interface& interface, int speedMbps, const StreamPlan& plan) {
  std::vector<std::string> facts;
  for (const Subnet& subnet : interface.addresses) facts.push_back(subnet.address.text());
  facts.push_back(format("%d Mb/s", speedMbps));
  if (plan.streams > 0) facts.push_back(format("%d streams on %d workers", plan.streams, plan.workers));
  return interface.name + " (" + join(facts, ", ") + ")";
}

}  // namespace

Result<Rails> discover(const Host& host) {
  Rails rails;
  for (const Interface& interface : host.interfaces) {
    const StreamPlan plan = planStreams(host.settings, interface.speedMbps, host.cores);
    const int speedMbps = interface.speedMbps > 0 ? interface.speedMbps : kUnknownSpeedMbps;
    RailInfo info{.fabric = fabricNamed("TCP"),
                  .transportName = "socket",
                  .name = interface.name,
                  .pciPath = interface.pciPath,
                  .guid = rails.size(),
                  .speedMbps = speedMbps,
                  .interface = rails.size(),
                  .staysOnHost = interface.loopback,
                  .summary = summaryOf(interface, speedMbps, plan),
                  .capabilities = {.needsReturnLane = true,
                                   .ridesHandshake = true,
                                   .bulkLanes = static_cast<uint32_t>(plan.streams)}};
    if (host.settings.zeroCopy) info.capabilities.minKeptBytes = kMinKeptBytes;
    if (const auto minimum = host.settings.minChunkBytes) info.capabilities.minChunkBytes = *minimum;
    rails.push_back(std::make_unique<SocketRail>(
        std::move(info),
        StreamOptions{{host.settings.zeroCopy, host.settings.compression}, plan.workers, interface.pciPath}));
  }
  return rails;
}

}  // namespace braid::socket
