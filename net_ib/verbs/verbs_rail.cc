#include "net_ib/verbs/verbs_rail.h"

#include "net_ib/verbs/receiving_lane.h"
#include "net_ib/verbs/region.h"
#include "net_ib/verbs/sending_lane.h"
#include "plugin/base/util/log.h"
#include "plugin/base/util/text.h"

namespace braid::verbs {
namespace {

constexpr int kStockAdaptiveRoutingBytes = 8192;

constexpr std::array kGuardWords{"", " at this MTU", ", staged"};

struct VerbsOffer {
  Address address;
  Window scratch;  // only the receiver's: it answers a caller whose token it has checked
  int32_t trafficClass;
  uint8_t stages;
  uint8_t gpuMemory;
  std::array<uint8_t, 2> unused;
};
static_assert(sizeof(VerbsOffer) <= sizeof(Offer));

class VerbsSetup final : public LaneSetup {
 public:
  VerbsSetup(std::unique_ptr<VerbsLane> lane, Side side, const LaneStyle& style, const VerbsOffer& own)
      : lane_(std::move(lane)), side_(side), style_(style), own_(own) {}

  Offer offer() const override {
    VerbsOffer offer = own_;
    offer.address = lane_->connector().address();
    return repack<Offer>(offer);
  }

  Status meet(const Offer& peers) override {
    peer_ = repack<VerbsOffer>(peers);
    const bool sends = side_ == Side::kSender;
    style_.staged = own_.stages != 0 || peer_.stages != 0;
    if (style_.staged && (sends ? peer_ : own_).gpuMemory != 0) {
      return {Blame::kUsage,
              "the sender's MTU is unsafe for LL128 and the receiver's is not. Give both hosts an MTU of "
              "8500 or 1400, or set NCCL_PROTO=^LL128 on every rank"};
    }
    return lane_->meet(peer_.address, (sends ? own_ : peer_).trafficClass, style_);
  }

  Result<bool> canOffer() override { return lane_->connector().canOffer(); }

  // TCP has carried the handshake, which proves nothing about RDMA; so the sender makes a round trip.
  Result<bool> ready() override {
    if (!connectedAt_) {
      auto connected = lane_->connector().ready();
      if (!connected.ok()) return noPath(connected.status().message());
      if (!*connected) return false;
      connectedAt_ = Clock::now();
      if (const Status started = lane_->start(peer_.scratch); !started.ok()) return noPath(started.message());
    }
    auto returned = lane_->hasStarted();
    if (!returned.ok()) return noPath(returned.status().message());
    // A wrong GID loses packets in silence, and some devices retry for ever.
    if (!*returned && Clock::now() - *connectedAt_ > lane_->connector().maxWait()) return likelyFault();
    return returned;
  }

  Status likelyFault() const override {
    return noPath(connectedAt_ ? "a test message got no answer" : "its port gives no answer");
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
  Side side_;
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

  bool linkIsUp() const override { return port_.device->events().isActive(port_.number); }

  Result<std::unique_ptr<LaneSetup>> openLane(const LaneSpec& spec) override {
    if (spec.role == LaneRole::kBulk) BRAID_TRY(port_.device->checkSpareLane());
    LaneStyle style{
        .role = spec.role, .completesEarly = plan_.completesEarly, .compression = settings_.compression};
    // Only a write without an immediate may be routed out of order.
    if (settings_.adaptiveRouting.value_or(plan_.adaptiveRouting) != 0) {
      style.separateNoticeBytes = settings_.adaptiveRoutingBytes.value_or(kStockAdaptiveRoutingBytes);
    }
    std::unique_ptr<VerbsLane> lane;
    if (spec.side == Side::kSender) {
      lane = std::make_unique<SendingLane>(port_, style);
    } else {
      lane = std::make_unique<ReceivingLane>(port_, spec.role);
    }
    BRAID_TRY(lane->open(plan_.connectors, spec));
    const VerbsOffer own{.scratch = spec.side == Side::kReceiver ? port_.device->scratchWindow() : Window(),
                         .trafficClass = spec.trafficClass,
                         .stages = plan_.ll128Guard == RailPlan::Ll128Guard::kStaging,
                         .gpuMemory = loopback_ != nullptr};
    return {std::make_unique<VerbsSetup>(std::move(lane), spec.side, style, own)};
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

  Result<bool> hasFlushed(uint64_t ticket) override { return loopback_->hasRead(ticket); }

 private:
  const Port port_;
  const RailPlan plan_;
  const Settings& settings_;
  const std::unique_ptr<Loopback> loopback_;  // if it offers GPU memory
};

Capabilities capabilitiesOf(const Device& device, const RailPlan& plan, const Settings& settings) {
  const bool mayReachGpu = plan.ll128Guard == RailPlan::Ll128Guard::kNone;
  return {.confirms = true,
          .bulkLanes = static_cast<uint32_t>(settings.queuePairs.value_or(plan.queuePairs)),
          .splitsMessages = settings.splitOnQueuePairs.value_or(plan.splitsMessages) != 0,
          .maxEagerBytes = kMaxEagerBytes,
          .gpuMemory = device.hasPeerMemory() && plan.driverHasPeerMemory && mayReachGpu,
          .dmaBuf = device.hasDmaBuf() && mayReachGpu};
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

std::optional<Subnet> subnetOf(const Host& host, const Port& port) {
  const IpAddress address = port.gid.address();
  if (port.isInfiniBand() || port.device->isIwarp() || address.isLinkLocal()) return std::nullopt;
  Subnet subnet{address, address.version == 4 ? 24 : 64};
  for (const Interface& interface : host.allInterfaces) {
    if (const auto own = std::ranges::find(interface.addresses, address, &Subnet::address);
        own != interface.addresses.end())
      subnet = *own;
  }
  if (address.version == 4) subnet.prefix = host.settings.subnetPrefix.value_or(subnet.prefix);
  return subnet;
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
      .subnet = subnetOf(host, port),
      .summary = format("%s (%s, %s, %d Mb/s, %s%s)", port.name().c_str(), plan.fabric, plan.path.c_str(),
                        plan.speedMbps, memory, kGuardWords[static_cast<size_t>(plan.ll128Guard)]),
      .capabilities = can};
  return std::make_unique<VerbsRail>(std::move(info), std::move(port), std::move(plan), host.settings,
                                     std::move(loopback));
}

}  // namespace braid::verbs
