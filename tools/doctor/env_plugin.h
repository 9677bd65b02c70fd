// What NCCL_ENV_PLUGIN=braid would set, and what goes wrong without it.
#pragma once

#include "plugin/env/defaults.h"
#include "tools/doctor/checkup.h"

namespace braid::doctor {

// Opens Braid's env plugin for good, if this release would, and adds its answers to the checkup's variables.
void askEnvPlugin(int release, Checkup& checkup);
// Puts those answers into this process's environment, where the other checks read them.
void adoptEnvPluginAnswers(const Checkup& checkup);

void checkBootstrapInterface(Checkup& checkup);

// For `--env`. It applies nccl.conf first, whose values win.
std::vector<env::Default> defaultsOfThisHost(int release);

}  // namespace braid::doctor
