#pragma once

#include "net_ib/verbs/ports.h"

namespace braid::verbs {

// A port's LID, MTU and GID as they are now. An address that is removed and added again may get another
// index. Its calls are safe from any thread.
class CurrentPort {
 public:
  CurrentPort(const Port& port, const Settings& settings)
      : settings_(settings), firstGid_(port.gid), port_(std::make_shared<const Port>(port)) {}

  Result<std::shared_ptr<const Port>> get();

 private:
  bool isFirstGid(const Gid& gid) const;

  const Settings& settings_;
  const Gid firstGid_;
  std::mutex mutex_;
  uint32_t changesSeen_ = 0;
  std::shared_ptr<const Port> port_;
};

}  // namespace braid::verbs
