#include "tuner/hardware.h"

#include <unistd.h>

#include <set>

#include "plugin/base/util/text.h"
#include "tuner/gpu_models.h"

namespace braid::tuner {
namespace {

constexpr int kNvidia = 0x10de;
constexpr int kMellanox = 0x15b3;
constexpr int kAlibaba = 0x1ded;
constexpr int kErdmaId = 0x107f;
constexpr int kNetworkClass = 0x02;
constexpr int kDisplayClass = 0x03;
constexpr int kOtherBridgeClass = 0x0680;  // with NVIDIA as its vendor, an NVSwitch

// NVIDIA numbers the chips of a generation together.
struct Generation {
  int firstId;
  int lastId;
  int computeCapability;
};
constexpr Generation kGenerations[] = {
    {0x1d80, 0x1dff, 70}, {0x1e00, 0x1fff, 75},  {0x2080, 0x20ff, 80},
    {0x2200, 0x22ff, 86}, {0x2300, 0x237f, 90},  {0x2400, 0x25ff, 86},
    {0x2680, 0x28ff, 89}, {0x2900, 0x29ff, 100}, {0x2b80, 0x2fff, 120},
};

int hexIn(const std::string& path) {
  return static_cast<int>(parseInteger(readSmallFile(path), 16).value_or(0));
}

// "present" comes first because it stays whole where a container is shown only its own CPUs as online.
int cpuCount(const std::string& sysfs) {
  for (const char* list : {"present", "online"}) {
    int64_t count = 0;
    for (const std::string& range : split(readSmallFile(sysfs + "/devices/system/cpu/" + list), ',')) {
      const size_t dash = range.find('-');
      const auto first = parseInteger(range.substr(0, dash));
      const auto last = parseInteger(range.substr(dash + 1));
      if (first && last && *last >= *first && *last < INT16_MAX) count += *last - *first + 1;
    }
    if (count > 0) return static_cast<int>(count);
  }
  return 0;
}

}  // namespace

Hardware readHardware(const std::string& sysfs) {
  Hardware hardware{.cpus = cpuCount(sysfs)};
  for (const char* field : {"sys_vendor", "product_name"}) {
    hardware.isAlibaba |= readSmallFile(sysfs + "/class/dmi/id/" + field).starts_with("Alibaba Cloud");
  }
  std::set<int> gpuIds;
  for (const std::string& name : entriesOf(sysfs + "/bus/pci/devices")) {
    const std::string folder = format("%s/bus/pci/devices/%s/", sysfs.c_str(), name.c_str());
    const int vendor = hexIn(folder + "vendor");
    if (vendor != kNvidia && vendor != kMellanox && vendor != kAlibaba) continue;
    const int id = hexIn(folder + "device");
    if (vendor == kAlibaba) {
      hardware.isAlibaba = true;
      hardware.erdmaFunctions += id == kErdmaId ? 1 : 0;
      continue;
    }
    // Virtual functions come and go with a host's containers.
    if (access((folder + "physfn").c_str(), F_OK) == 0) continue;
    const int kind = hexIn(folder + "class") >> 8;
    if (vendor == kMellanox) {
      hardware.mellanoxFunctions += kind >> 8 == kNetworkClass ? 1 : 0;
    } else if (kind >> 8 == kDisplayClass || gpuModelOf(id) != nullptr) {
      ++hardware.gpus;
      gpuIds.insert(id);
    } else {
      hardware.hasNvswitch |= kind == kOtherBridgeClass;
    }
  }
  if (gpuIds.size() == 1) hardware.gpuId = *gpuIds.begin();
  return hardware;
}

void describeGpus(const Hardware& hardware, Profile& profile) {
  profile.gpus = hardware.gpus;
  profile.sources["gpus"] = "counted on the PCI bus";
  if (hardware.gpuId == 0) return;
  if (const GpuModel* model = gpuModelOf(hardware.gpuId)) {
    profile.gpu = model->name;
    profile.computeCapability = model->computeCapability;
    profile.gpuLink = model->link;
    profile.gpuLinkGbps = model->linkGbps;
    profile.sources["compute_capability"] = "NVIDIA's specification";
    profile.sources["gpu_link"] = "estimate: usual for this GPU";
    profile.sources["gpu_link_gbps"] = "NVIDIA's specification";
  } else {
    profile.gpu = format("NVIDIA %04x", hardware.gpuId);
    for (const Generation& generation : kGenerations) {
      if (hardware.gpuId < generation.firstId || hardware.gpuId > generation.lastId) continue;
      profile.computeCapability = generation.computeCapability;
      profile.sources["compute_capability"] = "estimate: from the range of the PCI id";
    }
    profile.sources["gpu_link"] = "estimate: no NVSwitch on the PCI bus; see nvidia-smi topo -m";
  }
  profile.sources["gpu"] = "from the PCI id";
  if (hardware.hasNvswitch) {
    profile.gpuLink = GpuLink::kNvswitch;
    profile.sources["gpu_link"] = "seen on the PCI bus";
  }
}

}  // namespace braid::tuner
