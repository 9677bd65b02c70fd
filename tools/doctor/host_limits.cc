#include "tools/doctor/host_limits.h"

#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "net_ib/verbs/library.h"
#include "plugin/base/config/settings.h"
#include "plugin/base/util/text.h"
#include "tools/doctor/environment.h"

namespace braid::doctor {
namespace {

// A process of a large job has about a thousand connections.
constexpr int64_t kAmpleMemlock = int64_t{10} << 30;
constexpr int64_t kAmpleDescriptors = 8192;
constexpr int kAmpleEphemeralPorts = 8192;
// eRDMA's compat mode keeps these, unless the module's reserve_ports_base moves them.
constexpr int kCompatPortBase = 30608;
constexpr int kCompatPorts = 16;

int64_t softLimit(decltype(RLIMIT_NOFILE) resource) {
  rlimit limit{};
  getrlimit(resource, &limit);
  return limit.rlim_cur == RLIM_INFINITY ? kUnlimited : static_cast<int64_t>(limit.rlim_cur);
}

void checkMemlock(Checkup& checkup) {
  const int64_t limit = checkup.limits.memlock = softLimit(RLIMIT_MEMLOCK);
  const bool usesRdma =
      std::ranges::any_of(checkup.nics, [](const NicFacts& nic) { return nic.rdma && nic.kept; });
  if (usesRdma && limit != kUnlimited && limit < kAmpleMemlock)
    checkup.relay(Severity::kWarning, "memlock", verbs::memlockAdvice(0), "run `ulimit -l unlimited`");
}

void checkDescriptors(Checkup& checkup) {
  const int64_t limit = checkup.limits.descriptors = softLimit(RLIMIT_NOFILE);
  if (limit == kUnlimited || limit >= kAmpleDescriptors) return;
  checkup.warn("descriptors",
               fmt::format("a process may open {} descriptors; each connection takes two or more, and bulk "
                           "streams get an eighth of the limit",
                           limit),
               "run `ulimit -n 65536`; Docker --ulimit nofile=65536; systemd LimitNOFILE=65536");
}

void checkEphemeralPorts(Checkup& checkup) {
  int low = 0, high = 0;
  if (std::sscanf(readSmallFile("/proc/sys/net/ipv4/ip_local_port_range").c_str(), "%5d %5d", &low, &high) !=
      2)
    return;
  checkup.limits.ephemeral = fmt::format("{}-{}", low, high);
  if (high - low + 1 >= kAmpleEphemeralPorts) return;
  checkup.warn("ports", fmt::format("the host has only {} ports for outgoing connections", high - low + 1),
               "widen net.ipv4.ip_local_port_range");
}

void checkOwnPorts(const PortRange& range, Checkup& checkup) {
  checkup.limits.ports = fmt::format("{}-{}", range.low, range.high);
  const int processes = std::max(checkup.instance.gpus, 1);
  const int wanted = processes * (checkup.usesFabric("iWARP") ? 3 : 2);
  if (const int count = range.high - range.low + 1; count < wanted) {
    checkup.warn("ports",
                 fmt::format("NCCL_BRAID_PORT_RANGE has {} of the {} ports that {} may need", count, wanted,
                             processes == 1 ? "a process" : fmt::format("{} processes", processes)),
                 "widen it, and the firewall's rule with it");
  }
  if (!checkup.usesFabric("compat")) return;
  const int64_t base = parseInteger(readSmallFile("/sys/module/erdma/parameters/reserve_ports_base"))
                           .value_or(kCompatPortBase);
  if (range.low < base + kCompatPorts && range.high >= base) {
    checkup.warn("ports",
                 fmt::format("NCCL_BRAID_PORT_RANGE overlaps {}-{}, which eRDMA keeps for itself", base,
                             base + kCompatPorts - 1),
                 "move the range");
  }
}

// NCCL makes files of tens of MiB there for each rank, and fails without the room.
void checkSharedMemory(Checkup& checkup) {
  constexpr uint64_t kAmple = uint64_t{1} << 30;
  struct statvfs room {};
  if (statvfs("/dev/shm", &room) != 0 || room.f_blocks == 0 || room.f_blocks * room.f_frsize >= kAmple)
    return;
  checkup.note(
      "shm-small",
      fmt::format("/dev/shm holds {} MiB, which NCCL outgrows with two GPUs or more",
                  room.f_blocks * room.f_frsize >> 20),
      "give the job's container more: Docker --shm-size=1g; Kubernetes an emptyDir of medium Memory");
}

// Gives 0 or an errno. The plugin makes missing folders, so the nearest that exists is tried.
int tryWritingIn(std::string folder) {
  for (struct stat about{}; stat(folder.c_str(), &about) != 0 && errno == ENOENT && folder != ".";) {
    const size_t slash = folder.rfind('/');
    folder = slash == std::string::npos ? "." : folder.substr(0, std::max<size_t>(slash, 1));
  }
  std::string path = folder + "/.braid-doctor-XXXXXX";
  const int file = mkstemp(path.data());
  if (file < 0) return errno;
  const int error = write(file, "\n", 1) == 1 && fsync(file) == 0 ? 0 : errno;
  close(file);
  unlink(path.c_str());
  return error;
}

void checkMetricsFolder(Checkup& checkup) {
  const std::string folder(trim(valueOf("NCCL_BRAID_METRICS_DIR")));
  if (const int error = folder.empty() ? 0 : tryWritingIn(folder); error != 0) {
    checkup.warn(
        "metrics-folder",
        fmt::format("no metrics or flight records can be written in {}: {}", folder, std::strerror(error)),
        "name a folder with free space that the job's user may write in NCCL_BRAID_METRICS_DIR");
  }
}

}  // namespace

void checkLimits(Checkup& checkup) {
  checkMemlock(checkup);
  checkDescriptors(checkup);
  checkEphemeralPorts(checkup);
  checkSharedMemory(checkup);
  checkMetricsFolder(checkup);
  auto settings = parseSettings({{"NCCL_BRAID_PORT_RANGE", valueOf("NCCL_BRAID_PORT_RANGE")}});
  if (const auto range = settings.ok() ? settings->portRange : std::nullopt) checkOwnPorts(*range, checkup);
}

}  // namespace braid::doctor
