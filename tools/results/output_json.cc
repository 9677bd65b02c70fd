#include <nlohmann/json.hpp>

#include "tools/results/output.h"

namespace braid::results {
namespace {

using Json = nlohmann::ordered_json;

template <class T>
Json orNull(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

template <class T>
Json nullIfUnset(const T& value) {
  return value == T{} ? Json() : Json(value);
}

Json timingJson(const Timing& timing) {
  return {{"time_us", timing.microseconds},
          {"algbw_gb_s", timing.algorithmBandwidth},
          {"busbw_gb_s", timing.busBandwidth},
          {"wrong", orNull(timing.wrong)},
          {"error", orNull(timing.largestError)}};
}

Json tableJson(const Table& table) {
  Json rows = Json::array();
  for (const Row& row : table.rows) {
    Json& cells = rows.emplace_back(Json{{"bytes", row.bytes},
                                         {"count", row.count},
                                         {"type", row.type},
                                         {"redop", nullIfUnset(row.reduction)},
                                         {"root", orNull(row.root)}});
    cells.update(timingJson(row.outOfPlace));
    cells["in_place"] = row.inPlace ? timingJson(*row.inPlace) : Json();
  }
  return {{"collective", nullIfUnset(table.collective)},
          {"nodes", nullIfUnset(table.nodes)},
          {"ranks", nullIfUnset(table.ranks)},
          {"emulated", table.emulated},
          {"status", table.status()},
          {"rows", std::move(rows)}};
}

}  // namespace

std::string jsonOf(std::span<const Log> logs) {
  Json files = Json::array();
  for (const Log& log : logs) {
    Json facts = Json::object(), runs = Json::array();
    for (const auto& [fact, values] : log.evidence.facts()) {
      for (const auto& [value, hosts] : values) facts[fact].push_back(value);
    }
    for (const Table& table : log.tables) runs.push_back(tableJson(table));
    files.push_back(
        {{"file", log.file}, {"facts", facts}, {"warnings", log.warnings}, {"runs", std::move(runs)}});
  }
  return Json{{"version", 1}, {"logs", std::move(files)}}.dump(2, ' ', true, Json::error_handler_t::replace) +
         "\n";
}

}  // namespace braid::results
