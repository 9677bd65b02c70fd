// The part of /sys that describes a device.
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "tests/strict_verbs/device.h"

namespace strict_verbs {
namespace {

void makeParents(const std::string& path) {
  for (size_t slash = path.find('/', 1); slash != std::string::npos; slash = path.find('/', slash + 1)) {
    mkdir(path.substr(0, slash).c_str(), 0755);
  }
}

bool holds(const std::string& path, const std::string& line) {
  FILE* file = fopen(path.c_str(), "re");
  if (!file) return false;
  char found[64];
  const bool same = fgets(found, sizeof found, file) && line == found;
  fclose(file);
  return same;
}

// Renamed into place, so that another process never reads half a file.
void put(const std::string& root, const std::string& name, const std::string& text) {
  const std::string path = root + name;
  const std::string line = text + "\n";
  if (holds(path, line)) return;
  makeParents(path);
  const std::string draft = root + ".draft" + std::to_string(getpid());
  FILE* file = fopen(draft.c_str(), "we");
  if (!file) misuse(("cannot write under " + root).c_str());
  fputs(line.c_str(), file);
  if (fclose(file) != 0 || rename(draft.c_str(), path.c_str()) != 0) misuse(("cannot write " + path).c_str());
}

void putLink(const std::string& path, const std::string& target) {
  makeParents(path);
  if (symlink(target.c_str(), path.c_str()) != 0 && errno != EEXIST) misuse(("cannot link " + path).c_str());
}

void writePciFunction(const Device& device, const std::string& root) {
  const std::string address = "0000:00:1" + std::to_string(device.index) + ".0";
  const std::string function = "devices/pci0000:00/" + address;
  put(root, function + "/vendor", device.isErdma() ? "0x1ded" : "0x15b3");
  put(root, function + "/device", device.isErdma() ? "0x107f" : "0x101b");
  put(root, function + "/numa_node", "0");
  putLink(root + "bus/pci/devices/" + address, "../../../" + function);
  putLink(std::string(device.ibdev_path) + "/device", "../../../" + function);
}

}  // namespace

void writeSysfs(const Device& device) {
  const Config& config = device.config;
  const std::string root = config.sysfs + "/";
  writePciFunction(device, root);

  const std::string attributes = std::string("class/infiniband/") + device.name + "/ports/1/gid_attrs/";
  for (size_t i = 0; i < device.gids.size(); ++i) {
    if (!device.gids[i].type) continue;
    put(root, attributes + "types/" + std::to_string(i), device.gids[i].type);
    if (!device.isInfiniBand()) put(root, attributes + "ndevs/" + std::to_string(i), "lo");
  }

  char mac[18];
  snprintf(mac, sizeof mac, "%02x:%02x:%02x:%02x:%02x:%02x", kMac[0], kMac[1], kMac[2], kMac[3], kMac[4],
           kMac[5]);
  put(root, "class/net/lo/address", mac);
  put(root, "class/net/lo/mtu", std::to_string(config.ethernetMtu));
  // Native RoCEv2 is the mainline driver's, which has no such parameter.
  if (device.isErdma() && config.kind != Kind::kErdmaRoce) {
    put(root, "module/erdma/parameters/compat_mode", config.kind == Kind::kErdmaCompat ? "Y" : "N");
  }
  if (config.peerMemory) put(root, "module/nvidia_peermem/version", "550.54.15");
}

}  // namespace strict_verbs
