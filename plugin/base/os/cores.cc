#include "plugin/base/os/cores.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>

#include "plugin/base/util/text.h"

namespace braid {
namespace {

using CoreSet = std::array<cpu_set_t, 8>;  // one set holds only 1,024 cores
constexpr int kMaxCores = sizeof(CoreSet) * 8;

std::optional<int> quotaOf(const std::string& folder) {
  std::vector<std::string> fields = split(readSmallFile(folder + "/cpu.max"), ' ');
  if (fields.size() != 2) {
    fields = {readSmallFile(folder + "/cpu.cfs_quota_us"), readSmallFile(folder + "/cpu.cfs_period_us")};
  }
  const int64_t quota = parseInteger(fields[0]).value_or(0);
  const int64_t period = parseInteger(fields[1]).value_or(0);
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::clamp<int64_t>(quota / period, 1, INT_MAX));
}

}  // namespace

std::optional<int> cgroupCores(const std::string& root) {
  std::optional<int> tightest;
  for (const std::string& line : split(readSmallFile(root + "/proc/self/cgroup"), '\n')) {
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::vector<std::string> controllers = split(line.substr(first + 1, second - first - 1), ',');
    if (!controllers.empty() && std::ranges::count(controllers, "cpu") == 0) continue;

    // A container may see its own group at the mount point, whatever the path says.
    std::string folder = root + (controllers.empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    for (const std::string& step : split("./" + line.substr(second + 1), '/')) {
      folder.append("/").append(step);
      if (const auto quota = quotaOf(folder)) tightest = std::min(*quota, tightest.value_or(INT_MAX));
    }
  }
  return tightest;
}

int usableCores() {
  CoreSet allowed{};
  if (sched_getaffinity(0, sizeof allowed, allowed.data()) != 0) return 1;
  return std::min(CPU_COUNT_S(sizeof allowed, allowed.data()), cgroupCores().value_or(INT_MAX));
}

// A launcher may have bound each rank to cores of its own, so it is the container's that are divided.
int ranksOnThisHost() {
  for (const char* name : {"LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "HOROVOD_LOCAL_SIZE",
                           "MPI_LOCALNRANKS", "SLURM_NTASKS_PER_NODE"}) {
    const char* value = std::getenv(name);
    const int64_t ranks = parseInteger(value == nullptr ? "" : value).value_or(0);
    if (ranks > 0) return static_cast<int>(std::min<int64_t>(ranks, kMaxCores));
  }
  return 1;
}

int coresOfThisRank(const std::string& root) {
  int shared = cgroupCores(root).value_or(INT_MAX);
  for (const char* list : {"/sys/fs/cgroup/cpuset.cpus.effective",
                           "/sys/fs/cgroup/cpuset/cpuset.effective_cpus", "/sys/devices/system/cpu/online"}) {
    if (const auto cores = std::ssize(parseCoreList(readSmallFile(root + list))); cores > 0)
      shared = std::min(shared, static_cast<int>(cores));
  }
  return std::clamp(shared / ranksOnThisHost(), 1, usableCores());
}

std::vector<int> parseCoreList(std::string_view list) {
  std::vector<int> cores;
  for (const std::string& range : split(list, ',')) {
    const std::vector<std::string> ends = split(range, '-');
    const int64_t last =
        ends.empty() ? -1 : std::min<int64_t>(parseInteger(ends.back()).value_or(-1), kMaxCores - 1);
    for (int64_t core = last < 0 ? 0 : parseInteger(ends[0]).value_or(0); core <= last; ++core)
      cores.push_back(static_cast<int>(core));
  }
  return cores;
}

void runNear(const std::string& devicePath) {
  CoreSet allowed{};
  if (sched_getaffinity(getpid(), sizeof allowed, allowed.data()) != 0) return;
  CoreSet near{};
  for (const int core :
       parseCoreList(devicePath.empty() ? "" : readSmallFile(devicePath + "/local_cpulist"))) {
    if (CPU_ISSET_S(core, sizeof allowed, allowed.data())) CPU_SET_S(core, sizeof near, near.data());
  }
  sched_setaffinity(0, sizeof near, CPU_COUNT_S(sizeof near, near.data()) > 0 ? near.data() : allowed.data());
}

}  // namespace braid
