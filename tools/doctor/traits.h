// What all hosts of a job should have in common.
#pragma once

#include "tools/doctor/checkup.h"

namespace braid::doctor {

struct Trait {
  std::string what;  // follows "the hosts differ in"
  std::string key;   // equal on hosts that agree
  std::string value;
  Severity severity;
  std::string fix;
};

// Without those that the host does not know.
std::vector<Trait> traitsOf(const Checkup& host);

// Such as "2 x RoCE".
std::string railsText(const Checkup& host);

}  // namespace braid::doctor
