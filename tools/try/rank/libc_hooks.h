// Changes to how libnccl, and only it, uses the C library.
#pragma once

#include "tools/common/nccl_library.h"

namespace braid::tools::rig {

// NCCL's set-up threads spin on poll and recv, which costs a time slice per message when ranks outnumber
// cores. From now on they yield whenever such a call finds nothing.
void makeSpinningPolite(const NcclLibrary& library);

// While one lives they do not, so that NCCL's own sockets are timed as they really behave.
class TimedSection {
 public:
  TimedSection();
  ~TimedSection();
  TimedSection(const TimedSection&) = delete;
  TimedSection& operator=(const TimedSection&) = delete;
};

// Appends the name of each file that NCCL makes in /dev/shm to `list`, as a killed rank leaves them. Where
// /dev/shm is too small for so many ranks, as in Docker, it gets only links to files beside the list.
void watchSharedFiles(const NcclLibrary& library, const char* list, int ranks);

}  // namespace braid::tools::rig
