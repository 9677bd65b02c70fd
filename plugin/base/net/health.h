#pragma once

#include <cstdint>
#include <optional>

#include "plugin/base/util/clock.h"

namespace braid {

// What a kernel or NIC knows about the other end of a socket or queue pair. It is evidence, and no verdict.
// A stopped process does not show in it.
struct Health {
  bool ended = false;               // the transport itself has given up
  Duration overdue{};               // how long an answer has been owed
  std::optional<uint32_t> retries;  // in that time, where the transport tells
  Duration sinceHeard = Duration::max();
  Duration roundTrip{};
  Duration firstRetry{};     // when the transport first sends again, if the user has chosen that
  Duration lastRetry{};      // when it gives up, if that is known
  uint32_t packetBytes = 0;  // of what goes unanswered
};

}  // namespace braid
