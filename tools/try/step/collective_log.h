// Reads what NCCL logs of each call under NCCL_DEBUG=INFO and NCCL_DEBUG_SUBSYS=COLL:
//   host:7:9 [0] NCCL INFO AllReduce: opCount 2a sendbuff 0x7f00 recvbuff 0x7f00 count 1024 datatype 7 op 0
//   root 0 comm 0x5500 [nranks=8] stream 0x5600
#pragma once

#include <string_view>

#include "tools/try/step/step.h"

namespace braid::tools::rig {

// The calls that the log's first rank repeats, or all of its calls if it repeats too few. Throws
// std::invalid_argument with words that follow the file's name.
Step stepInLog(std::string_view text);

}  // namespace braid::tools::rig
