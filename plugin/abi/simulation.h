#pragma once

namespace braid::abi {

// Whether this thread is inside ncclGroupSimulateEnd. NCCL asks the tuner there as for a real collective,
// though one rank may simulate alone, and only the stack shows it. It takes microseconds.
bool isSimulating();
// Whether isSimulating() can tell, under the NCCL that has this function.
bool simulationsAreVisible(const void* functionOfNccl);

}  // namespace braid::abi
