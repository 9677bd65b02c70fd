// The one implementation behind every version of the profiler table. It never fails a communicator: without
// a context, NCCL's events are ignored.
#pragma once

#include "plugin/recorder/communicator.h"

namespace braid::abi {

// `mask` is NCCL's one word, for all communicators, of the events that it shall report. `canTime` says that
// this release can safely report when a kernel starts and stops. Null if Braid keeps no history.
recorder::Communicator* openProfile(int* mask, bool canTime,
                                    const recorder::Communicator::Identity& identity);
void closeProfile(recorder::Communicator& communicator);

}  // namespace braid::abi
