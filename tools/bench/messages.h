// The bodies of control frames. Decoding throws on anything malformed or past a limit.
#pragma once

#include <string>

#include "tools/bench/host.h"
#include "tools/bench/trial.h"

namespace braid::bench {

// Raise it with any change to these messages, the frames or the ranks' traffic.
inline constexpr int kProtocolVersion = 2;

std::string encode(const Host& host);
std::string encode(const Trial& trial);
std::string encode(const RankResult& result);

Host decodeHost(const std::string& body);
Trial decodeTrial(const std::string& body);
RankResult decodeRankResult(const std::string& body);

}  // namespace braid::bench
