// What steers the tuner in this process. The net tables and the tuner tables share it.
#pragma once

#include "plugin/core/wire/tuner_digest.h"
#include "plugin/quorum/quorums.h"
#include "tuner/steering.h"

namespace braid::abi {

// NCCL starts the network before the tuner. All is empty beside another network plugin.
struct NetInUse {
  std::atomic<bool> hasCommIds = false;  // as from NCCL 2.28 on, which lets the ranks form a quorum
  std::string transport;
  quorum::Quorums* quorums = nullptr;
};
NetInUse& netInUse();

struct Tuning {
  Tuning();

  // While this is a failure, `steering` steers nothing and no communicator can be made.
  Status status;
  tuner::Steering steering;
};

// Read and logged at the first call.
const Tuning& tuning();

// For the handshake.
TunerDigest tunerDigest();

// What NCCL is told of one NIC. It reconciles bandwidths between ranks.
int reportedSpeedMbps(int ownMbps);

}  // namespace braid::abi
