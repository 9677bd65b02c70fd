#pragma once

#include "plugin/transport/rail.h"

namespace braid::socket {

// One TCP rail for each chosen interface.
Result<Rails> discover(const Host& host);

}  // namespace braid::socket
