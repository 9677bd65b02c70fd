#include "plugin/base/os/pci_layout.h"

#include <unistd.h>

#include <algorithm>

#include "plugin/base/net/interfaces.h"
#include "plugin/base/util/text.h"

namespace braid {
namespace {

// NCCL reads this topology file unasked.
constexpr const char* kDefaultTopologyFile = "/var/run/nvidia-topologyd/virtualTopology.xml";

}  // namespace

std::string rootPortOf(const std::string& pciPath) {
  for (const std::string& step : split(pciPath, '/')) {
    if (std::ranges::count(step, ':') == 2) return step;
  }
  return "";
}

PciLayout::PciLayout(bool hasTopologyFile, const std::string& sysfs, const std::string& root)
    : isGiven_(hasTopologyFile || access((root + kDefaultTopologyFile).c_str(), F_OK) == 0),
      hasLinkedSwitches_(!entriesOf(sysfs + "/kernel/pci_switch_link/virtual_switch_links").empty()) {
  const std::string functions = sysfs + "/bus/pci/devices/";
  for (const std::string& name : entriesOf(functions)) {
    const std::string function = functions + name;
    if (readSmallFile(function + "/vendor") == "0x10de" &&
        readSmallFile(function + "/class").starts_with("0x03"))
      gpuPaths_.push_back(pciPathOf(function));
  }
}

bool PciLayout::isFarFromGpus(const std::string& pciPath) const {
  return !isGiven_ && !hasLinkedSwitches_ &&
         std::ranges::count(gpuPaths_, rootPortOf(pciPath), rootPortOf) == 0;
}

}  // namespace braid
