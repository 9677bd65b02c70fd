#pragma once

#include "plugin/transport/rail.h"

namespace braid::ib {

// One rail for each active InfiniBand or RoCE port.
Result<Rails> discover(const Host& host);

}  // namespace braid::ib
