#include "tools/bench/messages.h"

#include <nlohmann/json.hpp>

#include "tools/bench/channel.h"

namespace braid::bench {

// A case travels as its name, so that it passes the same checks as one that was typed.
static void to_json(nlohmann::json& json, const Case& what) { json = what.name(); }
static void from_json(const nlohmann::json& json, Case& what) { what = parseCase(printable(json)); }

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Host, name, kernel, cpu, cores, user, root, congestionControl)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Arm, network, socketThreads, socketsPerThread)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Trial, what, arm, seconds, yield, countVerbs)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(VerbsWork, sendRequests, receiveRequests, doorbells, completions)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Measurement, seconds, cpuSeconds, messagesSent, medianRoundTripSeconds,
                                   verbs)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Carrier, version, transport, device)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankResult, measurement, carrier, warnings)

namespace {

std::string dump(const nlohmann::json& json) {
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

template <class Message>
Message parse(const std::string& body) {
  try {
    return nlohmann::json::parse(body).get<Message>();
  } catch (const nlohmann::json::exception& error) {
    throw std::runtime_error("a control message is malformed: " + printable(error.what()));
  }
}

template <class T>
bool isWithin(T value, T minimum, T maximum) {
  return minimum <= value && value <= maximum;
}

}  // namespace

std::string encode(const Host& host) { return dump(host); }
std::string encode(const Trial& trial) { return dump(trial); }
std::string encode(const RankResult& result) { return dump(result); }

Host decodeHost(const std::string& body) { return parse<Host>(body); }
RankResult decodeRankResult(const std::string& body) { return parse<RankResult>(body); }

Trial decodeTrial(const std::string& body) {
  const auto trial = parse<Trial>(body);
  if (!isWithin(trial.seconds, kMinSeconds, kMaxSeconds) ||
      !isWithin(trial.arm.network, Network::kBraid, Network::kPlainFabric) ||
      !isWithin(trial.arm.socketThreads, 0, kMaxSocketThreads) ||
      !isWithin(trial.arm.socketsPerThread, 0, kMaxSockets)) {
    throw std::runtime_error("the other host asked for a trial past the limits");
  }
  return trial;
}

}  // namespace braid::bench
