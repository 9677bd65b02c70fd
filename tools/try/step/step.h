// The collectives of one training or serving step.
#pragma once

#include <string>
#include <vector>

#include "tools/try/options.h"

namespace braid::tools::rig {

// Calls of one collective, as a job makes them on any number of ranks.
struct Calls {
  Collective collective;
  Type type;
  size_t bytes;      // Of each, with the blocks of all ranks.
  double times = 1;  // In a step; the mean, where steps differ.
};

struct Step {
  std::vector<std::string> description;  // In lines.
  std::vector<Calls> calls;
};

struct Part {
  Operation operation;
  double times;
};

// The built-in step or the log that Options::workload names. Throws if it is neither.
Step findStep(const Options& options);

// What is played for the step. Calls of a similar size become one part, and those above the largest size are
// cut into equal pieces, so that the step's bytes stay the same.
std::vector<Part> partsOf(const Step& step, const Options& options);

}  // namespace braid::tools::rig
