// Where the GPUs are on the PCI bus, as far as it decides whether NCCL allows LL128.
#pragma once

#include <string>
#include <vector>

namespace braid {

// The topmost bridge above a function, or the function itself if it is on a root bus. What shares one is
// joined by PCIe switches alone.
std::string rootPortOf(const std::string& pciPath);

class PciLayout {
 public:
  // `root` stands for "/".
  PciLayout(bool hasTopologyFile, const std::string& sysfs, const std::string& root = "");

  // Whether NCCL takes the way from every GPU to this function to lead through the CPU. A topology file can
  // hide that it does.
  bool isFarFromGpus(const std::string& pciPath) const;
  bool isGiven() const { return isGiven_; }

 private:
  bool isGiven_;
  bool hasLinkedSwitches_;  // which NCCL takes for a path below the CPU
  std::vector<std::string> gpuPaths_;
};

}  // namespace braid
