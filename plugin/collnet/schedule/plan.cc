#include "plugin/collnet/schedule/plan.h"

#include <cstring>

namespace braid::collnet {

void Stage::combine() const {
  if (copyFrom.size > 0 && copyFrom.data != copyTo) std::memmove(copyTo, copyFrom.data, copyFrom.size);
  if (foldOutput.size > 0)
    reduce(reduction, foldOutput.data, foldInputs, foldOutput.size / bytesOf(reduction.to));
}

Stage& Plan::addStage() {
  Stage& stage = stages[stageCount++];
  stage.sends.clear();
  stage.receives.clear();
  stage.foldInputs.clear();
  stage.copyFrom = stage.foldOutput = {};
  stage.foldOverwritesSends = false;
  return stage;
}

}  // namespace braid::collnet
