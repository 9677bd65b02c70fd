#pragma once

namespace braid::tools::rig {

// What one rank does wrong on purpose, so that `braid report` has something to find.
struct Rehearsal {
  int lateRank = -1;
  int lateMilliseconds = 50;  // Its GPU is busy for so long before each collective.
  int oddRank = -1;           // It calls another collective than the rest.
};

}  // namespace braid::tools::rig
