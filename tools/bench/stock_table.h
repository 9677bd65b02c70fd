// Stock NCCL's own transports, which it keeps in local symbols, made usable without a GPU.
#pragma once

#include "tools/bench/net.h"
#include "tools/bench/trial.h"

namespace braid::bench {

struct StockTable {
  NetTable table;
  std::string ncclVersion;
};

// Changes this process's environment to suit the arm. NCCL reads it once, so a process serves one arm.
StockTable loadStockTable(const std::string& ncclPath, const Arm& arm);

}  // namespace braid::bench
