// `braid bench`: Braid beside stock NCCL's own transport, in paired runs.
#pragma once

namespace CLI {
class App;
}

namespace braid::tools {

void addBenchCommand(CLI::App& app);

}  // namespace braid::tools
