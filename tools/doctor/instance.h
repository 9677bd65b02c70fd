#pragma once

#include "tools/doctor/checkup.h"

namespace braid::doctor {

// The machine's type, and what would steer the tuner.
void examineInstance(Checkup& checkup);

// What this kind of machine wants of NCCL, and what its rails should carry. Needs the rails.
void adviseOnInstance(int release, Checkup& checkup);

}  // namespace braid::doctor
