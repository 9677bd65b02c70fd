#include "net_ib/fabric/fabric_rail.h"

#include <algorithm>

#include "net_ib/fabric/fabric_lane.h"
#include "net_ib/fabric/progress_thread.h"
#include "net_ib/fabric/providers.h"
#include "net_ib/fabric/region.h"
#include "plugin/base/util/log.h"
#include "plugin/base/util/text.h"

namespace braid::ofi {
namespace {

constexpr Duration kTimeForTheProbe = std::chrono::seconds(30);
constexpr int kAssumedMbps = 10000;

struct FabricOffer {
  LaneKey lane;
  std::array<uint8_t, 2> release;
  uint8_t addressFormat;
  uint8_t nameBytes;
  uint32_t cellBytes;
  std::array<char, 24> provider;
  std::array<std::byte, 56> name;

  std::string text() const {
    return format("provider %s of libfabric %u.%u", printable(provider).c_str(), release[0], release[1]);
  }
};

class FabricSetup final : public LaneSetup {
 public:
  FabricSetup(std::unique_ptr<FabricLane> lane, Side side, const FabricOffer& own)
      : lane_(std::move(lane)), side_(side), own_(own) {}

  Offer offer() const override { return std::bit_cast<Offer>(own_); }

  // The receiver meets first, and so is the one to find a difference.
  Status meet(const Offer& peers) override {
    const auto peer = std::bit_cast<FabricOffer>(peers);
    if (peer.provider != own_.provider) {
      return {Blame::kUsage, "the sender uses " + peer.text() + " and the receiver " + own_.text() +
                                 ". Give every rank the same libfabric and FI_PROVIDER"};
    }
    if (peer.addressFormat != own_.addressFormat || peer.nameBytes != own_.nameBytes ||
        peer.cellBytes != own_.cellBytes) {
      return {Blame::kUsage,
              "the ranks' " + own_.text() +
                  " differs in its kind of address or its message size. Give every rank the same "
                  "NCCL_SOCKET_FAMILY and FI_ settings"};
    }
    metAt_ = Clock::now();
    return lane_->meet(std::span(peer.name).first(peer.nameBytes), peer.lane, side_ == Side::kSender);
  }

  // TCP has carried the handshake, which proves nothing about the fabric; so the sender makes a round trip.
  Result<bool> ready() override {
    auto returned = lane_->probeReturned();
    if (!returned.ok()) return noPath(returned.status().message());
    if (!*returned && Clock::now() - metAt_ > kTimeForTheProbe) return noPath("a test message got no answer");
    return returned;
  }

  std::unique_ptr<Lane> finish(Fd socket) override {
    lane_->watchPeerThrough(std::move(socket));
    return std::move(lane_);
  }

 private:
  Status noPath(const std::string& symptom) const {
    return {Blame::kPeer, "TCP reaches the peer but " + own_.text() + " does not (" + symptom +
                              "): check firewalls, and try fi_pingpong between the hosts"};
  }

  std::unique_ptr<FabricLane> lane_;
  const Side side_;
  const FabricOffer own_;
  Time metAt_{};
};

class FabricRail final : public Rail {
 public:
  FabricRail(RailInfo info, OwnedInfo nic, std::shared_ptr<Exchange> exchange, const Settings& settings,
             std::string interface)
      : Rail(std::move(info)),
        nic_(std::move(nic)),
        settings_(settings),
        interface_(std::move(interface)),
        exchange_(std::move(exchange)) {}

  bool linkIsUp() const override { return interface_.empty() || hasLink(interface_); }

  Result<std::unique_ptr<LaneSetup>> openLane(const LaneSpec& spec) override {
    auto exchange = workingExchange();
    BRAID_TRY(exchange.status());
    auto lane = std::make_unique<FabricLane>(*exchange, spec.side);
    auto key = lane->join();
    BRAID_TRY(key.status());
    const std::span<const std::byte> name = (*exchange)->endpoint().name();
    const uint32_t release = library().version();
    FabricOffer own{
        .lane = *key,
        .release = {static_cast<uint8_t>(FI_MAJOR(release)), static_cast<uint8_t>(FI_MINOR(release))},
        .addressFormat = static_cast<uint8_t>(nic_->addr_format),
        .nameBytes = static_cast<uint8_t>(name.size()),
        .cellBytes = (*exchange)->cellBytes()};
    if (name.size() > own.name.size()) {
      return Status(Blame::kUsage,
                    format("the provider's addresses have %zu bytes, and Braid carries at most %zu",
                           name.size(), own.name.size()));
    }
    std::string_view(nic_->fabric_attr->prov_name).copy(own.provider.data(), own.provider.size());
    std::ranges::copy(name, own.name.begin());
    return {std::make_unique<FabricSetup>(std::move(lane), spec.side, own)};
  }

  Result<std::unique_ptr<Region>> registerMemory(const Memory& memory) override {
    if (memory.kind == MemoryKind::kGpu && (!info().capabilities.gpuMemory || memory.dmaBuf >= 0))
      return Status(Blame::kUsage, info().name + " cannot reach GPU memory");
    auto exchange = workingExchange();
    BRAID_TRY(exchange.status());
    std::unique_lock lock((*exchange)->mutex());
    BRAID_TRY((*exchange)->failure());
    auto key = (*exchange)->endpoint().remember(memory);
    lock.unlock();
    BRAID_TRY(key.status());
    return {std::make_unique<FabricRegion>(*exchange, *key, memory.kind, settings_.flushDisabled != 1)};
  }

 private:
  // Connections made after an endpoint had to be closed get a new one. One that is never used is never
  // polled, which is when EFA fills its pools.
  Result<std::shared_ptr<Exchange>> workingExchange() {
    const std::lock_guard lock(mutex_);
    std::unique_lock inner(exchange_->mutex());
    const bool isOpen = exchange_->endpoint().isOpen();
    inner.unlock();
    if (!isOpen) {
      auto opened = Exchange::open(*nic_, settings_.ll128Excluded);
      BRAID_TRY(opened.status());
      exchange_ = *opened;
      moving_ = false;
    }
    if (!moving_) BRAID_TRY(keepMoving(exchange_));
    moving_ = true;
    return exchange_;
  }

  const OwnedInfo nic_;
  const Settings& settings_;
  const std::string interface_;  // empty if the NIC is none of the chosen ones
  std::mutex mutex_;
  std::shared_ptr<Exchange> exchange_;
  bool moving_ = false;
};

std::string pciPathOfNic(const fi_info& nic) {
  if (nic.nic == nullptr || nic.nic->bus_attr == nullptr || nic.nic->bus_attr->bus_type != FI_BUS_PCI)
    return {};
  const fi_pci_attr& pci = nic.nic->bus_attr->attr.pci;
  return pciPathOf(format("/sys/bus/pci/devices/%04x:%02x:%02x.%x", pci.domain_id, pci.bus_id, pci.device_id,
                          pci.function_id));
}

int speedOf(const fi_info& nic, const Interface* interface) {
  const size_t bitsPerSecond =
      nic.nic != nullptr && nic.nic->link_attr != nullptr ? nic.nic->link_attr->speed : 0;
  if (bitsPerSecond >= 1'000'000) return static_cast<int>(bitsPerSecond / 1'000'000);
  return interface != nullptr && interface->speedMbps > 0 ? interface->speedMbps : kAssumedMbps;
}

// AWS's own plugin does not trust EFA with LL either.
bool tearsLl(std::string_view provider) { return provider.starts_with("efa"); }

void warnOfStaging(const char* provider) {
  static std::atomic_flag warned;
  if (warned.test_and_set()) return;
  log::warn(
      format("libfabric's provider %s does not promise the order that LL128 needs, so Braid copies what it "
             "receives and uses no GPU-direct. For full speed set NCCL_PROTO=%s, or use another "
             "NCCL_BRAID_TRANSPORT",
             provider, tearsLl(provider) ? "Simple" : "^LL128"));
}

}  // namespace

Result<std::unique_ptr<Rail>> makeRail(const Host& host, OwnedInfo nic) {
  BRAID_TRY(checkForkSafety(*nic));
  const char* provider = nic->fabric_attr->prov_name;
  const bool isVerbs = std::string_view(provider).starts_with("verbs");
  auto exchange =
      Exchange::open(*nic, host.settings.ll128Excluded && (host.settings.llExcluded || !tearsLl(provider)));
  BRAID_TRY(exchange.status());
  const Endpoint& endpoint = (*exchange)->endpoint();
  if (!endpoint.placesDirectly()) warnOfStaging(provider);

  const std::string name = nic->domain_attr->name;
  const std::optional<size_t> index = interfaceOf(host, *nic);
  const Interface* interface = index ? &host.interfaces[*index] : nullptr;
  const std::string pciPath = pciPathOfNic(*nic);
  const int speedMbps = speedOf(*nic, interface);
  RailInfo info{.fabric = fabricNamed("ofi"),
                .transportName = "ofi",
                .name = name,
                .pciPath = pciPath.empty() && interface != nullptr ? interface->pciPath : pciPath,
                .guid = std::hash<std::string>()(name),
                .speedMbps = speedMbps,
                .interface = index.value_or(0),
                .staysOnHost = interface != nullptr && interface->loopback,
                .reachesGpuForOthers = isVerbs,
                .stockNumber = isVerbs ? std::optional(-1) : std::nullopt,
                .summary = format("%s (provider %s of libfabric %s, %d Mb/s, %s%s)", name.c_str(), provider,
                                  releaseText(library().version()).c_str(), speedMbps,
                                  endpoint.reachesGpu() ? "GPU memory" : "host memory",
                                  endpoint.placesDirectly() ? "" : ", staged"),
                .capabilities = {.fences = false,
                                 .splitsMessages = false,
                                 .maxEagerBytes = (*exchange)->cellBytes() - kMaxCellOverhead,
                                 .gpuMemory = endpoint.reachesGpu()}};
  return {std::make_unique<FabricRail>(std::move(info), std::move(nic), std::move(*exchange), host.settings,
                                       interface == nullptr ? "" : interface->name)};
}

}  // namespace braid::ofi
