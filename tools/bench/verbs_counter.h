// Counts the work that this process gives to libibverbs, whichever net it comes from.
#pragma once

#include "tools/bench/trial.h"

namespace braid::bench {

// Call it once, before a net looks up ibv_open_device. Throws if there is no libibverbs.
void startCountingVerbs();

// Zeros unless counting has started.
VerbsWork verbsWorkSoFar();

}  // namespace braid::bench
