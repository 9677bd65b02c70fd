#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace braid {

// The tightest CPU quota of this process's cgroup and its ancestors, in whole cores, at least 1.
// `root` is where /proc and /sys are looked for.
std::optional<int> cgroupCores(const std::string& root = "");

// How many cores the calling thread can keep busy, given its affinity and the cgroup quota.
int usableCores();

// As the launcher's variables say, or 1.
int ranksOnThisHost();

// The usable cores, less what the host's other ranks need.
int coresOfThisRank(const std::string& root = "");

// The cores of a list such as "0-3,8".
std::vector<int> parseCoreList(std::string_view list);

// Moves the calling thread to those of the process's cores that are on a device's NUMA node, or else to all
// of them. It would otherwise keep the cores of the thread that made it, which NCCL may have narrowed to one.
void runNear(const std::string& devicePath);

}  // namespace braid
