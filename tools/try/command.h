#pragma once

namespace CLI {
class App;
}

namespace braid::tools {

// `braid try`: runs the stock libnccl over the plugin on this machine, with no GPU.
void addTryCommand(CLI::App& app);

}  // namespace braid::tools
