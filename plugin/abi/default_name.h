#pragma once

namespace braid::abi {

// After the last communicator is destroyed, NCCL 2.28.3 to 2.29.7 forget NCCL_NET_PLUGIN and open
// libnccl-net.so. This makes that name lead to Braid in this process only. Giving the library itself that
// SONAME would let ldconfig publish it to every job on the host.
void answerToDefaultName() noexcept;

}  // namespace braid::abi
