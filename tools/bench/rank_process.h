// A child process that plays one rank. It ends with this object, or with this process however that ends.
#pragma once

#include "tools/bench/channel.h"
#include "tools/common/subprocess.h"

namespace braid::bench {

class RankProcess {
 public:
  RankProcess(const Trial& trial, const HostSettings& settings, int rank);

  Channel& channel() { return channel_; }
  // Ends the rank. Returns lines to append to an error: any crash, and the last of what it printed.
  std::string postMortem();

 private:
  Descriptor output_;
  Channel channel_{Descriptor(), ""};
  std::optional<tools::Subprocess> process_;
};

}  // namespace braid::bench
