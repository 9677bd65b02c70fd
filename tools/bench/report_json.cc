#include <nlohmann/json.hpp>

#include "tools/bench/report.h"

namespace braid::bench {
namespace {

using Json = nlohmann::ordered_json;

// Raise it when a field goes or changes its meaning.
constexpr int kFormatVersion = 1;

Json jsonOf(const Host& host) {
  return {{"name", host.name},
          {"kernel", host.kernel},
          {"cpu", host.cpu},
          {"cores", host.cores},
          {"user", host.user},
          {"root", host.root},
          {"congestion_control", host.congestionControl}};
}

Json jsonOf(const Arm& arm, const std::array<Carrier, 2>& ranks) {
  Json json;
  for (const Carrier& rank : ranks) {
    json["ranks"].push_back(
        {{"version", rank.version}, {"transport", rank.transport}, {"device", rank.device}});
  }
  if (arm.socketThreads) {
    json["socket_threads"] = arm.socketThreads;
    json["sockets_per_thread"] = arm.socketsPerThread;
  }
  return json;
}

Json jsonOf(const Case& what, const Plan& plan, const Sample& sample) {
  Json json{{"value", sample.value}};
  if (what.kind != Kind::kSetUp) {
    json["messages_per_second"] = sample.messagesPerSecond;
    json["cpu_ns_per_byte"] = sample.cpuNsPerByte;
  }
  if (plan.countsVerbsOf(what)) {
    json["verbs_per_message"] = {{"send_requests", sample.sendRequests},
                                 {"receive_requests", sample.receiveRequests},
                                 {"doorbells", sample.doorbells},
                                 {"completions", sample.completions}};
  }
  return json;
}

Json jsonOf(const Case& what, const Plan& plan, const std::vector<Series>& samples) {
  const std::vector<Arm>& arms = plan.arms;
  Json json{{"name", what.name()},
            {"kind", kindName(what.kind)},
            {"bytes", what.bytes},
            {"connections", what.connections},
            {"idle_connections", what.idleConnections},
            {"unit", unitOf(what.kind)}};
  for (size_t arm = 0; arm < arms.size(); ++arm) {
    Json& series = json["arms"][arms[arm].name()];
    series["median"] = jsonOf(what, plan, medianOf(samples[arm]));
    for (const Sample& sample : samples[arm]) series["samples"].push_back(jsonOf(what, plan, sample));
  }
  if (const std::optional<Comparison> comparison = compare(what.kind, samples)) {
    json["better_stock"] = arms[comparison->stockArm].name();
    json["ratio"] = {
        {"median", comparison->ratio}, {"min", comparison->lowest}, {"max", comparison->highest}};
  }
  return json;
}

}  // namespace

std::string formatJson(const Report& report) {
  const Plan& plan = report.plan;
  Json json{{"format_version", kFormatVersion},
            {"braid_version", report.carriers[0][0].version},
            {"nccl_version", plan.arms.back().isNccl() ? Json(report.carriers[1][0].version) : Json()},
            {"rounds", plan.rounds},
            {"seconds", plan.seconds},
            {"yield", plan.yield},
            {"count_verbs", plan.countVerbs}};
  for (const Host& host : report.hosts) json["hosts"].push_back(jsonOf(host));
  for (size_t arm = 0; arm < plan.arms.size(); ++arm) {
    json["arms"][plan.arms[arm].name()] = jsonOf(plan.arms[arm], report.carriers[arm]);
  }
  for (size_t i = 0; i < plan.cases.size(); ++i) {
    json["cases"].push_back(jsonOf(plan.cases[i], plan, report.samples[i]));
  }
  json["warnings"] = report.warnings;
  return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace braid::bench
