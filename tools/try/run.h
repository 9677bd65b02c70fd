#pragma once

#include "tools/try/options.h"

namespace braid::tools::rig {

// The whole of braid try. Throws unless every result was right and the intended network carried it.
void run(const Options& options);

}  // namespace braid::tools::rig
