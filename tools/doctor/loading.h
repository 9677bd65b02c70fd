// Which libraries NCCL would open. These calls load them for good.
#pragma once

#include "plugin/base/util/status.h"
#include "tools/doctor/checkup.h"

namespace braid::doctor {

inline constexpr const char* kInstalledName = "libnccl-net-braid.so";
inline constexpr const char* kTunerName = "libnccl-tuner-braid.so";

// The file that the loader opens for this name.
Result<std::string> pathOfLibrary(const std::string& name);
bool isSameLibrary(const std::string& one, const std::string& other);
// Whether the release looks for a tuner only where NCCL_TUNER_PLUGIN says.
bool needsTunerNamed(int release);

// Follows the release's search for a net and a tuner plugin. If that finds a copy of Braid, and `mayAdopt`,
// the checkup is of that copy from here on.
void checkLoading(int release, bool mayAdopt, Checkup& checkup);

// Needs the results of checkLoading, and the NICs.
void checkGin(int release, Checkup& checkup);

}  // namespace braid::doctor
