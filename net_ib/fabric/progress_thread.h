#pragma once

#include <memory>

#include "plugin/base/util/status.h"

namespace braid::ofi {

class Exchange;

// A provider may move data, connect and acknowledge only while it is called. One thread of the process calls
// each exchange that NCCL leaves alone, until the exchange or the process ends.
Status keepMoving(const std::shared_ptr<Exchange>& exchange);

}  // namespace braid::ofi
