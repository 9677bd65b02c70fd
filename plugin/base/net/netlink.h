#pragma once

#include <map>
#include <string>

namespace braid {

// What getifaddrs does not tell about an interface.
struct LinkFacts {
  std::string kind;
  unsigned master = 0;
  bool hasGateway = false;
};

// By interface index. Empty or partial where a sandbox refuses the questions.
std::map<unsigned, LinkFacts> linkFacts();

}  // namespace braid
