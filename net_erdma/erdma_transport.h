#pragma once

#include "plugin/transport/rail.h"

namespace braid::erdma {

// One rail for each eRDMA device. When the user names this transport, any iWARP or RoCE device will do.
Result<Rails> discover(const Host& host);

}  // namespace braid::erdma
