#include "net_erdma/machine.h"

#include <algorithm>

#include "net_ib/verbs/ports.h"
#include "plugin/base/text.h"

namespace braid::erdma {
namespace {

struct Family {
  const char* gpus;  // PCI device ids
  int gpuCount;
  size_t erdmaCount;
  int gbps;
};

// Alibaba's published baselines. Where sizes look alike from inside, the lower one stands.
constexpr Family kFamilies[] = {
    {"0x20b2 0x20f3", 8, 2, 80},   // ebmgn7ex: A100 or A800
    {"0x2236", 8, 2, 80},          // ebmgn7ix: A10
    {"0x26ba 0x26b7", 8, 2, 80},   // ebmgn8is: L20
    {"0x26ba 0x26b7", 4, 2, 80},   // ebmgn8ia
    {"0x26ba 0x26b7", 8, 1, 100},  // gn8is
    {"0x26ba 0x26b7", 4, 1, 64},   // gn8is
    {"0x26ba 0x26b7", 2, 1, 32},   // gn8is
    {"0x26ba 0x26b7", 1, 1, 8},    // gn8is
    {"0x2329 0x232c", 8, 2, 80},   // ebmgn8v: H20
    {"0x2329 0x232c", 8, 1, 32},   // gn8v
    {"0x2329 0x232c", 4, 1, 20},   // gn8v
    {"0x2329 0x232c", 2, 1, 20},   // gn8v
    {"0x2329 0x232c", 1, 1, 12},   // gn8v
    {"0x2bb3", 8, 2, 180},         // ebmgn9gc: RTX PRO 5000
};

std::vector<std::string> pciFunctions(const std::string& sysfs) {
  return entriesOf(sysfs + "/bus/pci/devices");
}

}  // namespace

std::vector<std::string> erdmaFunctions(const std::string& sysfs) {
  std::vector<std::string> functions = pciFunctions(sysfs);
  std::erase_if(functions, [&](const std::string& id) {
    return !verbs::isErdmaFunction(sysfs + "/bus/pci/devices/" + id);
  });
  return functions;
}

std::optional<int> instanceMbps(const std::string& sysfs) {
  std::vector<std::string> nvidia;
  for (const std::string& id : pciFunctions(sysfs)) {
    const std::string folder = format("%s/bus/pci/devices/%s", sysfs.c_str(), id.c_str());
    if (readSmallFile(folder + "/vendor") == "0x10de") nvidia.push_back(readSmallFile(folder + "/device"));
  }
  const size_t erdmaCount = erdmaFunctions(sysfs).size();
  for (const Family& family : kFamilies) {
    const std::vector<std::string> ids = split(family.gpus, ' ');
    const auto gpuCount = std::ranges::count_if(
        nvidia, [&](const std::string& id) { return std::ranges::count(ids, id) != 0; });
    if (gpuCount == family.gpuCount && erdmaCount == family.erdmaCount) return family.gbps * 1000;
  }
  return std::nullopt;
}

}  // namespace braid::erdma
