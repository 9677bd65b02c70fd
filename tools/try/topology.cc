#include "tools/try/topology.h"

#include <fmt/core.h>

#include "tools/try/gpu/machine.h"

namespace braid::tools::rig {
namespace {

using tuner::GpuLink;

constexpr int kGpusPerSocket = 4;
constexpr int kNvswitchBus = 0xf0;
constexpr int kFirstRootNicBus = 0xe0;
constexpr double kGbpsPerNvlink = 200;
constexpr const char* kGpuClass = "0x030200";

// The NVLinks between each two GPUs of NVIDIA's board of eight V100, a hybrid cube mesh.
constexpr const char* kMesh[kMaxGpus] = {"01122000", "10210200", "12020010", "21200001",
                                         "20000112", "02001021", "00101202", "00012120"};

std::string busId(int bus) { return fmt::format("{:04x}:{:02x}:00.0", kPciDomain, bus); }

class Topology {
 public:
  explicit Topology(const Options& options) : options_(options), instance_(options.instance) {}

  std::string text() const {
    std::string text = "<system version=\"1\">\n";
    for (int socket = 0; socket < sockets(); ++socket) {
      // No affinity, so that NCCL leaves threads where the user allowed them.
      text += fmt::format(
          "<cpu numaid=\"{}\" affinity=\"0\" arch=\"x86_64\" vendor=\"GenuineIntel\" familyid=\"6\" "
          "modelid=\"143\">\n",
          socket);
      for (int gpu = socket * kGpusPerSocket; gpu < options_.gpus && gpu / kGpusPerSocket == socket; ++gpu) {
        text += switchElement(gpu);
      }
      for (int nic = socket; !hasNicPerGpu() && nic < std::ssize(options_.nics); nic += sockets()) {
        text += nicElement(kFirstRootNicBus + nic, nic);
      }
      text += "</cpu>\n";
    }
    return text + "</system>\n";
  }

 private:
  int sockets() const { return (options_.gpus + kGpusPerSocket - 1) / kGpusPerSocket; }
  // Otherwise the NICs hang on the sockets in turn.
  bool hasNicPerGpu() const {
    return !instance_ || (instance_->nics > 1 && instance_->nics >= instance_->gpus);
  }

  std::string pciElement(int bus, const char* pciClass, const std::string& inside) const {
    const int generation = instance_ ? options_.computeCapability : 90;
    const int gigatransfers = generation < 80 ? 8 : generation < 90 ? 16 : 32;
    return fmt::format(
        "<pci busid=\"{}\" class=\"{}\" link_speed=\"{}.0 GT/s PCIe\" link_width=\"16\">\n{}</pci>\n",
        busId(bus), pciClass, gigatransfers, inside);
  }

  std::string nicElement(int bus, int nic) const {
    return pciElement(bus, "0x020700", fmt::format("<nic><net name=\"{}\"/></nic>\n", options_.nics[nic]));
  }

  std::string nvlinkElements(int gpu) const {
    const auto element = [](int bus, int count, const char* pciClass) {
      return fmt::format("<nvlink target=\"{}\" count=\"{}\" tclass=\"{}\"/>", busId(bus), count, pciClass);
    };
    const GpuLink link = instance_ ? instance_->gpuLink : GpuLink::kNvswitch;
    if (link == GpuLink::kNvswitch) {
      const int stated = instance_ ? static_cast<int>(instance_->gpuLinkGbps / kGbpsPerNvlink) : 0;
      const int usual = options_.computeCapability < 90 ? 12 : 18;
      return element(kNvswitchBus, stated > 0 ? stated : usual, "0x068000");
    }
    std::string elements;
    for (int peer = 0; link == GpuLink::kNvlink && peer < options_.gpus; ++peer) {
      if (const int count = kMesh[gpu][peer] - '0') elements += element(pciBusOfGpu(peer), count, kGpuClass);
    }
    return elements;
  }

  // A PCIe switch with the GPU and its NIC, if it has one.
  std::string switchElement(int gpu) const {
    const int bus = pciBusOfGpu(gpu);
    std::string devices = pciElement(bus, kGpuClass,
                                     fmt::format("<gpu dev=\"{}\" sm=\"{}\">{}</gpu>\n", gpu,
                                                 options_.computeCapability, nvlinkElements(gpu)));
    if (hasNicPerGpu() && gpu < std::ssize(options_.nics)) devices += nicElement(bus + 2, gpu);
    return pciElement(bus + 1, "0x060400", devices);
  }

  const Options& options_;
  const std::optional<tuner::Profile>& instance_;
};

}  // namespace

std::string topologyText(const Options& options) { return Topology(options).text(); }

}  // namespace braid::tools::rig
