#pragma once

#include <cstdint>

#include "plugin/base/os/fd.h"

namespace braid::socket {

// On a one-way stream the kernel acknowledges inside each read, which holds a small message up for a third of
// its way. While messages come alone, this puts the acknowledgement off until the next poll that finds
// nothing. It never owes more than one, so the sender's window stays open and it sends no probe.
class LateAcks {
 public:
  // After each poll.
  void note(const Fd& socket, uint32_t frames, bool moved) {
    if (moved || owed_) return update(socket, frames, moved);
    wasIdle_ = true;
  }

 private:
  void update(const Fd& socket, uint32_t frames, bool moved);

  uint32_t singleSends_ = 0;  // in a row
  bool owed_ = false;
  bool wasIdle_ = false;
};

}  // namespace braid::socket
