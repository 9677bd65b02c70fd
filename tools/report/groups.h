// NCCL's communicators, each put together from the records of its ranks.
#pragma once

#include "tools/report/job.h"

namespace braid::tools::report {

struct Member {
  const Job::Process* process;
  const Record* record;
  const RecordedCommunicator* communicator;
};

// In the order of their ranks, and never empty.
using Group = std::vector<Member>;

std::vector<Group> groupsOf(const Job& job);

// NCCL reports a CUDA graph's replays only on some ranks, so their numbers of calls say nothing.
bool hasReplays(const Group& group);

// The call whose kernel this rank was in, if any.
const RecordedCall* runningCallOf(const RecordedCommunicator& communicator);

// "AllReduce of 1 MiB (Float32, RING, SIMPLE)"
std::string textOf(const RecordedCall& call);
// "communicator 1a2b3c4d (8 ranks)"
std::string textOf(const RecordedCommunicator& communicator);
// Both, with the call's number.
std::string textOf(const RecordedCall& call, const RecordedCommunicator& communicator);

}  // namespace braid::tools::report
