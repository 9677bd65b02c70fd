#include "tests/strict_verbs/device.h"

#include <dlfcn.h>

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace strict_verbs {
namespace {

constexpr int kMaxDevices = 8;
constexpr int kRoceGids = 16;
constexpr int kHeaderBytes = 76;
constexpr char kV1[] = "IB/RoCE v1";
constexpr char kV2[] = "RoCE v2";

std::string setting(const char* name, const char* fallback) {
  const char* value = getenv(name);
  return value && *value ? value : fallback;
}

int choice(const std::string& value, std::initializer_list<const char*> choices) {
  int position = 0;
  for (const char* candidate : choices) {
    if (value == candidate) return position;
    ++position;
  }
  misuse(("unknown setting " + value).c_str());
}

int number(const std::string& text, int least, int most) {
  char* end = nullptr;
  const long value = strtol(text.c_str(), &end, 10);
  if (*end || value < least || value > most) misuse(("setting out of range: " + text).c_str());
  return static_cast<int>(value);
}

// One folder per configuration beside the library, so that a killed process leaves no litter.
std::string defaultSysfs(const Config& config) {
  Dl_info library{};
  char path[PATH_MAX];
  if (!dladdr(kV1, &library) || !realpath(library.dli_fname, path))
    misuse("cannot find the library's folder");
  const std::string file = path;
  snprintf(path, sizeof path, "/sysfs/kind%d-count%d-mtu%d-peermem%d-gids%d", static_cast<int>(config.kind),
           config.count, config.ethernetMtu, config.peerMemory, config.fault != Fault::kNoGid);
  return file.substr(0, file.rfind('/')) + path;
}

std::vector<GidEntry> gidTable(const Device& device) {
  std::vector<GidEntry> table(device.isIwarp() ? 1 : kRoceGids);
  if (device.config.fault == Fault::kNoGid) return table;
  ibv_gid linkLocal{
      {0xfe, 0x80, 0, 0, 0, 0, 0, 0, 0, kMac[1], kMac[2], 0xff, 0xfe, kMac[3], kMac[4], kMac[5]}};
  const ibv_gid loopback{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 127, 0, 0, 1}};
  if (device.isIwarp()) {
    table[0] = {{}, kV1, true};
    memcpy(table[0].gid.raw, kMac, sizeof kMac);
  } else if (device.isInfiniBand()) {
    linkLocal.raw[15] += device.index;
    table[0] = {linkLocal, kV1, true};
  } else if (device.config.kind == Kind::kErdmaCompat) {
    table[0] = {linkLocal, kV2};
    table[2 + device.index] = {loopback, kV2, true};
  } else {
    table[0] = {linkLocal, kV1};
    table[1] = {linkLocal, kV2};
    table[3 + device.index] = {loopback, kV1};
    table[4 + device.index] = {loopback, kV2, true};
  }
  return table;
}

}  // namespace

void misuse(const char* what) {
  fprintf(stderr, "strict verbs: %s\n", what);
  abort();
}

Config Config::fromEnvironment() {
  Config config;
  config.kind =
      static_cast<Kind>(choice(setting("STRICT_VERBS_DEVICE", "ib"),
                               {"none", "ib", "roce", "erdma-standard", "erdma-compat", "erdma-roce"}));
  config.count = config.kind == Kind::kNone ? 0 : number(setting("STRICT_VERBS_COUNT", "1"), 0, kMaxDevices);
  config.ethernetMtu = number(setting("STRICT_VERBS_MTU", "1500"), 576, 65536);
  const int gpu = choice(setting("STRICT_VERBS_GPU", "none"), {"none", "peermem", "dmabuf", "both"});
  config.peerMemory = gpu & 1;
  config.dmaBuf = gpu & 2;
  config.needsFlush = number(setting("STRICT_VERBS_NEEDS_FLUSH", "0"), 0, 1);
  config.enforcesMemlock = number(setting("STRICT_VERBS_MEMLOCK", "0"), 0, 1);
  const std::string fault = setting("STRICT_VERBS_FAULT", "none");
  const size_t colon = fault.find(':');
  config.fault =
      static_cast<Fault>(choice(fault.substr(0, colon), {"none", "port-down", "no-gid", "unroutable",
                                                         "no-immediate", "no-destroy", "completion-error"}));
  if (config.fault == Fault::kCompletionError)
    config.failingRequest = number(fault.substr(colon + 1), 1, INT_MAX);
  config.sysfs = setting("STRICT_VERBS_SYSFS", "");
  if (config.sysfs.empty()) config.sysfs = defaultSysfs(config);
  return config;
}

Device::Device(Config described, int position) : ibv_device{}, config(std::move(described)), index(position) {
  node_type = isIwarp() ? IBV_NODE_RNIC : IBV_NODE_CA;
  transport_type = isIwarp() ? IBV_TRANSPORT_IWARP : IBV_TRANSPORT_IB;
  snprintf(name, sizeof name, "%s_%d", isErdma() ? "erdma" : "mlx5", index);
  snprintf(dev_name, sizeof dev_name, "uverbs%d", index);
  const std::string path = config.sysfs + "/class/infiniband/" + name;
  if (path.size() >= sizeof ibdev_path) misuse("the sysfs path is too long; set STRICT_VERBS_SYSFS");
  path.copy(ibdev_path, path.size());
  gids = gidTable(*this);
}

Limits Device::limits() const {
  return isErdma() ? Limits{96, 6, 1, 1, 8192, 32768, 128} : Limits{512, 30, 30, 30, 32768, 32768, 16};
}

ibv_mtu Device::activeMtu() const {
  int mtu = IBV_MTU_4096;
  while (!isInfiniBand() && mtu > IBV_MTU_256 && (128 << mtu) + kHeaderBytes > config.ethernetMtu) --mtu;
  return static_cast<ibv_mtu>(mtu);
}

uint32_t Device::packetBytes() const {
  if (config.ethernetMtu == 8500 || config.ethernetMtu == 1400) return 128 << activeMtu();
  // Never a whole number of 128-byte lines.
  return (config.ethernetMtu - kHeaderBytes) / 32 * 32 + 16;
}

}  // namespace strict_verbs
