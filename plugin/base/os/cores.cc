#include "plugin/base/os/cores.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <climits>

#include "plugin/base/util/text.h"

namespace braid {
namespace {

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
  std::array<cpu_set_t, 8> allowed{};  // one set holds only 1,024 cores
  if (sched_getaffinity(0, sizeof allowed, allowed.data()) != 0) return 1;
  return std::min(CPU_COUNT_S(sizeof allowed, allowed.data()), cgroupCores().value_or(INT_MAX));
}

}  // namespace braid
