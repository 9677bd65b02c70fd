// Data and speed on every rail between this host and another.
#pragma once

#include "tools/bench/channel.h"
#include "tools/doctor/checkup.h"

namespace braid::doctor {

struct RailCheck {
  double seconds = 0.5;  // of each timed part
  double minGbps = 0;
  double timeoutSeconds = 0;
};

// Both hosts call it. The one that `leads` decides the length of the trials.
void checkRails(const RailCheck& check, bool leads, bench::Channel& peer, Checkup& checkup);

}  // namespace braid::doctor
