// One run of the user's command.
#pragma once

#include <string>

#include "tools/ab/launch.h"
#include "tools/common/interruption.h"

namespace braid::ab {

struct Ending {
  bool interrupted = false;
  std::string failure;  // Such as "exited with status 1"; empty for success.
  double seconds = 0;   // Until the command itself ended.
};

// The end of a run is noticed this late at most.
constexpr int kPollMilliseconds = 10;

// Both outputs go to `log`, which must be new. The run has a session of its own, and all of its process
// group is ended with it. A `timeoutSeconds` of 0 is never.
Ending runProcess(const Launch& launch, const std::string& log, int timeoutSeconds,
                  const tools::Interruption& interruption);

}  // namespace braid::ab
