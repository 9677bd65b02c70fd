#pragma once

#include <span>

#include "plugin/transport/rail.h"

namespace braid {

struct ChosenRails {
  Rails rails;
  Rails fallbacks;  // none if the user named a transport, or if `rails` are the fallback's
  bool onFallback = false;
};

// The last of `transports` is the fallback, with a rail for each interface. Of the others `auto` takes the
// one whose rails are fastest together, and at equal speed the earlier.
Result<ChosenRails> chooseTransport(const Host& host, std::span<const Transport> transports);

}  // namespace braid
