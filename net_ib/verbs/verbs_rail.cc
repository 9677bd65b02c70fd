#include "net_ib/verbs/verbs_rail.h"

#include "net_ib/verbs/region.h"
#include "net_ib/verbs/verbs_lane.h"
#include "plugin/base/util/log.h"
#include "plugin/base/util/text.h"

namespace braid::verbs {
namespace {

constexpr int kStockAdaptiveRoutingBytes = 8192;

struct VerbsOffer {
  Address address;
  Window scratch;  // only the receiver's: it answers a caller whose token it has checked
  int32_t trafficClass;
  uint8_t tearsLines;
  uint8_t gpuMemory;
  std::array<uint8_t, 2> unused;
};
static_assert(sizeof(VerbsOffer) <= sizeof(Offer));

class VerbsSetup final : public LaneSetup {
 public:
  VerbsSetup(std::unique_ptr<VerbsLane> lane, const LaneStyle& style, const VerbsOffer& own)
      : lane_(std::move(lane)), style_(style), own_(own) {}

  Offer offer() const override {
    VerbsOffer offer = own_;
    offer.address = lane_->connector().address();
    return repack<Offer>(offer);
  }

  Status meet(const Offer& peers) override {
    peer_ = repack<VerbsOffer>(peers);
    const bool sends = style_.side == Side::kSender;
    style_.staged = own_.tearsLines != 0 || peer_.tearsLines != 0;
    if (style_.staged && (sends ? peer_ : own_).gpuMemory != 0) {
      return {Blame::kUsage,
              "the sender's MTU is unsafe for LL128 and the receiver's is not. Give both hosts an MTU of "
              "8500 or 1400, or set NCCL_PROTO=^LL128 on every rank"};
    }
    return lane_->meet(peer_.address, (sends ? own_ : peer_).trafficClass, style_);
  }

  // TCP has carried the handshake, which proves nothing about RDMA; so the sender makes a round trip.
  Result<bool> ready() override {
    if (!connectedAt_) {
      auto connected = lane_->connector().ready();
      if (!connected.ok()) return noPath(connected.status().message());
      if (!*connected) return false;
      connectedAt_ = Clock::now();
      lane_->start();
      const Status probing = style_.side == Side::kSender ? lane_->probe(peer_.scratch) : Status();
      if (!probing.ok()) return noPath(probing.message());
    }
    if (style_.side == Side::kReceiver) return true;
    auto returned = lane_->probeReturned();
    if (!returned.ok()) return noPath(returned.status().message());
    // A wrong GID loses packets in silence, and some devices retry for ever.
    if (!*returned && Clock::now() - *connectedAt_ > lane_->connector().maxWait())
      return noPath("a test message got no answer");
    return returned;
  }

  std::unique_ptr<Lane> finish(Fd socket) override {
    lane_->watchPeerThrough(std::move(socket));
    return std::move(lane_);
  }

 private:
  Status noPath(const std::string& symptom) const {
    return {Blame::kPeer,
            "TCP reaches the peer but RDMA does not (" + symptom + "): " + lane_->connector().pathAdvice()};
  }

  std::unique_ptr<VerbsLane> lane_;
  LaneStyle style_;
  VerbsOffer own_;
  VerbsOffer peer_{};
  std::optional<Time> connectedAt_;
};

class VerbsRail final : public Rail {
 public:
  VerbsRail(RailInfo info, Port port, RailPlan plan, const Settings& settings,
            std::unique_ptr<Loopback> loopback)
      : Rail(std::move(info)),
        port_(std::move(port)),
        plan_(std::move(plan)),
        settings_(settings),
        loopback_(std::move(loopback)) {}

  bool linkIsUp() const override { return port_.isActive(); }

  Result<std::unique_ptr<LaneSetup>> openLane(const LaneSpec& spec) override {
    auto lane = VerbsLane::open(port_, plan_.connectors, spec.side);
    BRAID_TRY(lane.status());
    LaneStyle style{spec.role, spec.side};
    // Only a write without an immediate may be routed out of order.
    if (settings_.adaptiveRouting.value_or(plan_.adaptiveRouting) != 0) {
      style.separateNoticeBytes = settings_.adaptiveRoutingBytes.value_or(kStockAdaptiveRoutingBytes);
    }
    const VerbsOffer own{.scratch = spec.side == Side::kReceiver ? port_.device->scratchWindow() : Window(),
                         .trafficClass = spec.trafficClass,
                         .tearsLines = plan_.tearsLines,
                         .gpuMemory = loopback_ != nullptr};
    return {std::make_unique<VerbsSetup>(std::move(*lane), style, own)};
  }

  Result<std::unique_ptr<Region>> registerMemory(const Memory& memory) override {
    const bool onGpu = memory.kind == MemoryKind::kGpu;
    if (onGpu && !loopback_)
      return Status(Blame::kUsage,
                    info().name + " cannot reach GPU memory; NCCL_NET_GDR_LEVEL=LOC does without");
    // eRDMA refuses an empty registration.
    auto mr =
        memory.size > 0 ? port_.device->registerMemory(memory) : Result<std::shared_ptr<ibv_mr>>(nullptr);
    BRAID_TRY(mr.status());
    return {std::make_unique<VerbsRegion>(std::move(*mr), onGpu ? loopback_.get() : nullptr,
                                          settings_.flushDisabled != 1)};
  }

 private:
  const Port port_;
  const RailPlan plan_;
  const Settings& settings_;
  const std::unique_ptr<Loopback> loopback_;  // if it offers GPU memory
};

Capabilities capabilitiesOf(const Device& device, const RailPlan& plan, const Settings& settings) {
  const int queuePairs = settings.queuePairs.value_or(plan.queuePairs);
  // Only bulk lanes have cells large enough for staging at speed.
  return {.bulkLanes = static_cast<uint32_t>(queuePairs > 1 || plan.tearsLines ? queuePairs : 0),
          .splitsMessages = settings.splitOnQueuePairs.value_or(plan.splitsMessages) != 0,
          .maxEagerBytes = kMaxEagerBytes,
          .gpuMemory = device.hasPeerMemory() && plan.driverHasPeerMemory && !plan.tearsLines,
          .dmaBuf = device.hasDmaBuf() && !plan.tearsLines};
}

// GPU memory is offered only once the way to it has been seen to work.
std::unique_ptr<Loopback> openLoopback(const Port& port, const RailPlan& plan, Capabilities& can) {
  if (!can.gpuMemory && !can.dmaBuf) return nullptr;
  auto loopback = Loopback::open(port, plan.connectors);
  if (loopback.ok()) return std::move(*loopback);
  log::alert("not using GPU-direct: " + loopback.status().message());
  can.gpuMemory = can.dmaBuf = false;
  return nullptr;
}

// NCCL lets devices with one guid share one bandwidth budget, and virtual functions often have none.
uint64_t guidOf(const Device& device) {
  const uint64_t guid = device.attributes().node_guid;
  return guid != 0 ? guid : std::hash<std::string>()(device.name());
}

}  // namespace

std::unique_ptr<Rail> makeRail(const Host& host, Port port, RailPlan plan) {
  Capabilities can = capabilitiesOf(*port.device, plan, host.settings);
  auto loopback = openLoopback(port, plan, can);
  const auto ownInterface = std::ranges::find(host.interfaces, plan.interface, &Interface::name);
  const char* memory = can.gpuMemory && can.dmaBuf ? "GPU memory by peer-memory or dma-buf"
                       : can.gpuMemory             ? "GPU memory by peer-memory"
                       : can.dmaBuf                ? "GPU memory by dma-buf"
                                                   : "host memory";
  RailInfo info{
      .fabric = fabricNamed(plan.fabric),
      .transportName = plan.transportName,
      .name = port.name(),
      .pciPath = pciPathOf(port.device->sysfs() + "/device"),
      .guid = guidOf(*port.device),
      .port = port.number,
      .speedMbps = plan.speedMbps,
      .interface = ownInterface == host.interfaces.end()
                       ? 0
                       : static_cast<size_t>(ownInterface - host.interfaces.begin()),
      .reachesGpuForOthers = port.device->hasPeerMemory() || port.device->hasDmaBuf(),
      .stockNumber = port.stockNumber,
      .place = host.settings.ibDevices.placeOf(port.device->name(), port.number),
      .summary = format("%s (%s, %s, %d Mb/s, %s%s)", port.name().c_str(), plan.fabric, plan.path.c_str(),
                        plan.speedMbps, memory, plan.tearsLines ? ", staged" : ""),
      .capabilities = can};
  return std::make_unique<VerbsRail>(std::move(info), std::move(port), std::move(plan), host.settings,
                                     std::move(loopback));
}

}  // namespace braid::verbs
