// NCCL_BRAID_DETERMINISTIC works through Braid's tuner, and NCCL may load another or none. Both checks pass
// unless it is set.
#pragma once

#include "plugin/base/util/status.h"

namespace braid::abi {

// Looks for a tuner library as NCCL is about to.
Status checkTunerToBeLoaded();

// Takes 1 or -1.
void countTuners(int change);
// For the data path of net tables up to v8, since NCCL before 2.21 does not take the tuner from the plugin,
// and 2.21 drops it with its last communicator.
// It logs a failure.
Status checkTunerWasLoaded();

}  // namespace braid::abi
