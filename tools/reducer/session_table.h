// The groups that a reducer serves, within its memory.
#pragma once

#include <map>

#include "tools/reducer/session.h"

namespace braid::tools::reducer {

class SessionTable {
 public:
  SessionTable(Network& network, int devices, size_t memoryBytes)
      : network_(network), devices_(devices), memoryBytes_(memoryBytes) {}
  ~SessionTable();

  Result<Session::Seat> admit(const collnet::Application& application, const Endpoint& from);

  // Starts the groups that are complete and frees those that have ended. True while one is assembling.
  bool onTick();

 private:
  Status checkRoomFor(const collnet::Application& application) const;

  Network& network_;
  const int devices_;
  const size_t memoryBytes_;
  uint64_t opened_ = 0;
  // A worker may list one reducer twice, to give it two shares.
  std::map<std::pair<collnet::Digest, uint32_t>, Session> sessions_;
};

}  // namespace braid::tools::reducer
