// The device list, on made-up transports.
#include "plugin/core/device/devices.h"

#include "plugin/base/util/text.h"
#include "plugin/core/device/memory_registry.h"
#include "tests/fixtures/support/isolated.h"

namespace braid::test {
namespace {

class MadeUpRail final : public Rail {
 public:
  using Rail::Rail;
  Result<std::unique_ptr<LaneSetup>> openLane(const LaneSpec&) override { return absent("made up"); }
  Result<std::unique_ptr<Region>> registerMemory(const Memory&) override {
    return std::make_unique<Region>();
  }
};

std::array<std::vector<RailInfo>, 3> madeUpRails;

template <size_t kTransport>
Result<Rails> discoverMadeUp(const Host&) {
  Rails rails;
  for (const RailInfo& info : madeUpRails[kTransport]) rails.push_back(std::make_unique<MadeUpRail>(info));
  return rails.empty() ? Result<Rails>(absent("none")) : std::move(rails);
}

constexpr Transport kMadeUp[] = {
    {"erdma", discoverMadeUp<0>}, {"ib", discoverMadeUp<1>}, {"socket", discoverMadeUp<2>}};

// Under the root port with this number, and with stock's number unless that is changed.
RailInfo& addPort(size_t transport, int rootPort, int speedMbps = 100'000) {
  const int number = static_cast<int>(madeUpRails[transport].size());
  madeUpRails[2] = {{.fabric = fabricNamed("TCP"), .transportName = "socket", .name = "lo"}};
  return madeUpRails[transport].emplace_back(RailInfo{
      .fabric = fabricNamed(kMadeUp[transport].name),
      .transportName = kMadeUp[transport].name,
      .name = format("%s%d", kMadeUp[transport].name, number),
      .pciPath = format("/made-up/pci0000:00/0000:00:%02x.0/0000:%02x:00.0", rootPort, 0x40 + number),
      .speedMbps = speedMbps,
      .stockNumber = number,
      .capabilities = {.gpuMemory = true}});
}

std::string namesIn(const Devices& devices) {
  std::vector<std::string> names(devices.count());
  for (int device = 0; device < devices.count(); ++device) names[device] = devices.properties(device)->name;
  return join(names, " ");
}

}  // namespace

ISOLATED_TEST("auto takes the transport whose ports are fastest together", "") {
  addPort(0, 1, 150'000);
  addPort(1, 2);
  EXPECT(Devices(kMadeUp, true).transportName() == "erdma");
  addPort(1, 3);
  EXPECT(Devices(kMadeUp, true).transportName() == "ib");
}

ISOLATED_TEST("a device has stock's name only if it has stock's number", "") {
  for (const int rootPort : {1, 1, 2}) addPort(1, rootPort);
  EXPECT(namesIn(Devices(kMadeUp, true)) == "ib0 ib1 ib2");
  madeUpRails[1][2].stockNumber = -1;
  EXPECT(namesIn(Devices(kMadeUp, true)) == "ib0 ib1 ib2-braid");
  EXPECT(namesIn(Devices(kMadeUp, false)) == "ib0 ib1 ib2");
  madeUpRails[1][2].stockNumber = 2;
  setenv("NCCL_BRAID_BOND", "1", 1);
  setenv("NCCL_TOPO_FILE", "something", 1);
  EXPECT(namesIn(Devices(kMadeUp, true)) == "ib0+ib1 ib2-braid");
}

ISOLATED_TEST("near standbys come first, and a far one takes host memory but no GPU memory", "") {
  setenv("NCCL_TOPO_FILE", "something", 1);
  for (const int rootPort : {1, 2, 3, 1}) addPort(1, rootPort);
  const Devices devices(kMadeUp, true);
  const Device device = *devices.device(0);
  EXPECT(device.rail(1).info().name == "ib3" && device.rail(2).info().name == "ib1");
  std::array<std::byte, 8> bytes{};
  for (const MemoryKind kind : {MemoryKind::kHost, MemoryKind::kGpu}) {
    MemoryRegistry registry(device);
    EXPECT(registry.add(std::move(*registry.prepare({bytes.data(), bytes.size(), kind}))).ok());
    EXPECT(registry.moveTo(1).ok());
    EXPECT(registry.moveTo(2).ok() == (kind == MemoryKind::kHost));
  }
}

}  // namespace braid::test
