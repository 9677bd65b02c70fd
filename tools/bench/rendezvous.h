// How two hosts find each other. Each opens with a hello that carries the protocol's version.
#pragma once

#include <string>
#include <string_view>

#include "tools/bench/channel.h"

namespace braid::bench {

struct Endpoint {
  std::string host;  // Empty for every address of this machine.
  std::string port;
};

// Reads PORT, HOST:PORT or [IPV6]:PORT. Throws std::invalid_argument.
Endpoint parseEndpoint(std::string_view text);

// Such as "10.0.0.1:7000" or "[::1]:7000".
std::string nameOf(const Endpoint& endpoint);

// The socket does not block. Throws.
Descriptor listenOn(Endpoint endpoint);
// One try at each of its addresses. Throws if it has none, and std::system_error if none answers.
Descriptor dial(const Endpoint& endpoint, double secondsForEach);

// Says on stderr where it listens. Unknown callers are dropped, and cannot hold up the real peer.
// `command` is what messages tell the user to run.
Channel awaitLeader(const Endpoint& endpoint, double waitSeconds, std::string_view command = "braid bench");

// Keeps trying while nobody listens yet.
Channel reachListener(const Endpoint& endpoint, double timeoutSeconds,
                      std::string_view command = "braid bench");

}  // namespace braid::bench
