#include "tools/doctor/cluster/messages.h"

#include "tools/bench/messages.h"
#include "tools/doctor/checkup_json.h"
#include "tools/doctor/rail_pairs.h"

namespace braid::doctor {
namespace {

// Raise it when the checkup, an order or the turns change.
constexpr int kClusterProtocol = 1;

nlohmann::json ownProtocol() { return {kClusterProtocol, bench::kProtocolVersion}; }

template <class Read>
auto readMessage(const std::string& body, Read read) {
  try {
    return read(nlohmann::json::parse(body));
  } catch (const nlohmann::json::exception&) {
    throw std::runtime_error("the other end is not `braid doctor --cluster`; choose another --port");
  }
}

}  // namespace

std::string encode(const Greeting& greeting) {
  return jsonText({{"protocol", ownProtocol()},
                   {"job", greeting.job},
                   {"rank", greeting.rank},
                   {"size", greeting.size},
                   {"name", greeting.name},
                   {"machine", greeting.machine},
                   {"release", greeting.release},
                   {"checkup", greeting.checkup.value_or(Checkup())}});
}

std::string encode(const Order& order) {
  return jsonText({{"trial", bench::encode(order.trial)}, {"rail", order.rail}, {"side", order.side}});
}

Greeting decodeGreeting(const std::string& body) {
  return readMessage(body, [](const nlohmann::json& json) {
    Greeting greeting{json.at("job"),  json.at("rank"),    json.at("size"),
                      json.at("name"), json.at("machine"), json.at("release")};
    if (json.at("protocol") == ownProtocol() && json.at("checkup").at("rails").size() <= kMaxPeerRails)
      greeting.checkup = json.at("checkup").get<Checkup>();
    return greeting;
  });
}

Order decodeOrder(const std::string& body) {
  return readMessage(body, [](const nlohmann::json& json) {
    return Order{bench::decodeTrial(json.at("trial")), json.at("rail"), json.at("side") == 0 ? 0 : 1};
  });
}

}  // namespace braid::doctor
