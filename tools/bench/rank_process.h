// A child process that plays one rank. It ends with this object, or with this process however that ends.
#pragma once

#include "tools/bench/channel.h"

namespace braid::bench {

class RankProcess {
 public:
  RankProcess(const Trial& trial, const HostSettings& settings, int rank);
  ~RankProcess() { end(); }
  RankProcess(const RankProcess&) = delete;
  RankProcess& operator=(const RankProcess&) = delete;

  Channel& channel() { return channel_; }
  // Ends the rank. Returns lines to append to an error: any crash, and the last of what it printed.
  std::string postMortem();

 private:
  // Returns the wait status.
  int end();

  Descriptor output_;
  Channel channel_{Descriptor(), ""};
  pid_t pid_ = 0;
};

}  // namespace braid::bench
