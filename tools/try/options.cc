#include "tools/try/options.h"

namespace braid::tools::rig {

// Of two files of one type, the last is for reductions, so that weights are gathered and gradients summed.
Operation Options::kindOf(Collective collective, Type type, Reduction reduction) const {
  Operation kind{.collective = collective, .type = type, .reduction = reduction, .inputs = inputs};
  for (int index = 0; index < std::ssize(tensors); ++index) {
    if (tensors[index].type != type) continue;
    kind.inputs = Inputs::kTensor;
    kind.tensor = index;
    if (!traitsOf(collective).reduces) break;
  }
  if (kind.inputs == Inputs::kRandomBytes) kind = Operation::ofRandomBytes(collective);
  kind.root = root;
  return kind;
}

}  // namespace braid::tools::rig
