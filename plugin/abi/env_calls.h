// The env plugin's answers. They come from the net library, so that Braid and NCCL read the same ones.
#pragma once

namespace braid::abi {

// Logs what the env plugin has set, once. Its v1 has no logger, so this waits for the network's.
void logDefaults();

}  // namespace braid::abi
