#pragma once

#include "plugin/base/config/settings.h"

namespace braid::socket {

struct StreamPlan {
  int workers = 0;  // in the process
  int streams = 0;  // for bulk data, in each busy connection

  bool operator==(const StreamPlan&) const = default;
};

// `speedMbps` is 0 where the NIC does not tell.
StreamPlan planStreams(const Settings& settings, int speedMbps, int cores);

}  // namespace braid::socket
