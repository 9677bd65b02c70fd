// What an arm of a sweep forces NCCL to choose.
#pragma once

#include <optional>
#include <string>

#include "tools/ab/experiment.h"
#include "tuner/rules.h"

namespace braid::tools {

std::optional<tuner::Collective> collectiveNamed(std::string_view name);

// An arm's variables, and those of the forcing ones that only its log shows.
ab::Variables variablesOf(const ab::Arm& arm);
ab::Variables forcingIn(const results::Evidence& evidence);

bool forcesNothing(const ab::Variables& variables);

struct Forcing {
  std::optional<tuner::Rule> rule;  // Only its choice is set.
  std::string whyNot;               // Follows the arm's name.
};

// The choice with which a rule would do what `arm` does and `baseline` does not.
Forcing forcingOf(const ab::Variables& arm, const ab::Variables& baseline, tuner::Collective collective);

}  // namespace braid::tools
