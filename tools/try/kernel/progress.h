#pragma once

namespace braid::tools::rig {

// The outcome of a step that never blocks.
enum class Progress { kWaiting, kMoved, kDone };

}  // namespace braid::tools::rig
