#pragma once

#include "tools/try/options.h"

namespace braid::tools::rig {

bool fitsInMemory(const Options& options);
// Throws unless this machine has the memory for a job on each of the networks.
void refuseIfTooLarge(const Options& options);

// The whole of braid try. Throws unless every result was right and the intended network carried it.
void run(const Options& options);

}  // namespace braid::tools::rig
