// What srun, mpirun and torchrun tell a process about its job.
#pragma once

#include <string>
#include <vector>

#include "tools/common/own_process.h"

namespace braid::doctor {

inline constexpr int kMaxProcesses = 4096;

struct Seat {
  std::string launcher;
  int rank = 0;
  int size = 0;
  std::string job;                   // the same on all ranks
  std::vector<std::string> leaders;  // hosts or addresses, one of which is rank 0's
};

// `leader` is the user's word on rank 0's host, if any. Throws std::invalid_argument.
Seat findSeat(const tools::Variables& variables, const std::string& leader);

}  // namespace braid::doctor
