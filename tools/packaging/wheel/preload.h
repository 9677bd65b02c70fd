#pragma once

namespace braid::tools {

// Does for a wheel's command what braid_nccl.py does for its Python, so that `braid try --as-is` and
// `braid doctor` see what a job in that environment sees.
void preloadEnvPluginOfWheel();

}  // namespace braid::tools
