#pragma once

#include <optional>
#include <string>

namespace braid {

// The tightest CPU quota of this process's cgroup and its ancestors, in whole cores, at least 1.
// `root` is where /proc and /sys are looked for.
std::optional<int> cgroupCores(const std::string& root = "");

// How many cores the calling thread can keep busy, given its affinity and the cgroup quota.
int usableCores();

}  // namespace braid
