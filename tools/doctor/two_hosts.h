// Data and speed on every rail between this host and another.
#pragma once

#include "tools/doctor/rail_trial.h"

namespace braid::doctor {

// Both hosts call it. The one that `leads` decides the length of the trials.
void checkRails(const RailCheck& check, bool leads, bench::Channel& peer, Checkup& checkup);

}  // namespace braid::doctor
