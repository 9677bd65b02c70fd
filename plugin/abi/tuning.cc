#include "plugin/abi/tuning.h"

#include <algorithm>

#include "plugin/abi/boundary.h"
#include "plugin/abi/simulation.h"
#include "plugin/base/os/process.h"
#include "plugin/base/util/log.h"

namespace braid::abi {

NetInUse& netInUse() { return perProcess<NetInUse>(); }

Tuning::Tuning() {
  auto loaded = tuner::loadSteering(processEnvironment(), "/sys", netInUse().transport);
  if (!loaded.ok()) {
    status = loaded.status();
    return;
  }
  steering = std::move(*loaded);
  for (const std::string& warning : steering.warnings) log::alert(warning);
  for (const std::string& note : steering.notes) log::startUp(note);
  log::startUp(steering.summary());
}

const Tuning& tuning() { return perProcess<Tuning>(); }

TunerDigest tunerDigest() {
  const tuner::Steering& steering = tuning().steering;
  const bool lacksQuorum = !netInUse().hasCommIds;
  TunerDigest digest{steering.settingsDigest(lacksQuorum), steering.summary()};
  // These may steer without a quorum, and then a rank that stands down alone would hang the job.
  const bool steersUnasked = steering.arm == tuner::Arm::kModel &&
                             (!steering.rules.empty() || (lacksQuorum && steering.profileIsNamed));
  if (steersUnasked && !simulationsAreVisible(reinterpret_cast<const void*>(loggerInUse()))) {
    digest.digest = ~digest.digest;
    digest.summary +=
        ", and cannot see simulated collectives (a static NCCL, or NCCL_SINGLE_PROC_MEM_REG_ENABLE)";
  }
  return digest;
}

int reportedSpeedMbps(int ownMbps) {
  const tuner::Profile* profile = tuning().steering.appliedProfile();
  return profile == nullptr ? ownMbps : static_cast<int>(std::clamp(profile->nicGbps * 1000, 1.0, 1e8));
}

}  // namespace braid::abi
