#include <nlohmann/json.hpp>

#include "tools/results/output.h"

namespace braid::results {
namespace {

using OrderedJson = nlohmann::ordered_json;

template <class T>
OrderedJson orNull(const std::optional<T>& value) {
  return value ? OrderedJson(*value) : OrderedJson();
}

template <class T>
OrderedJson nullIfUnset(const T& value) {
  return value == T{} ? OrderedJson() : OrderedJson(value);
}

OrderedJson timingJson(const Timing& timing) {
  return {{"time_us", timing.microseconds},
          {"algbw_gb_s", timing.algorithmBandwidth},
          {"busbw_gb_s", timing.busBandwidth},
          {"wrong", orNull(timing.wrong)},
          {"error", orNull(timing.largestError)}};
}

OrderedJson tableJson(const Table& table) {
  OrderedJson rows = OrderedJson::array();
  for (const Row& row : table.rows) {
    OrderedJson& cells = rows.emplace_back(OrderedJson{{"bytes", row.bytes},
                                                       {"count", row.count},
                                                       {"type", row.type},
                                                       {"redop", nullIfUnset(row.reduction)},
                                                       {"root", orNull(row.root)}});
    cells.update(timingJson(row.outOfPlace));
    cells["in_place"] = row.inPlace ? timingJson(*row.inPlace) : OrderedJson();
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
  OrderedJson files = OrderedJson::array();
  for (const Log& log : logs) {
    OrderedJson facts = OrderedJson::object(), runs = OrderedJson::array();
    for (const auto& [fact, values] : log.evidence.facts()) {
      for (const auto& [value, hosts] : values) facts[fact].push_back(value);
    }
    for (const Table& table : log.tables) runs.push_back(tableJson(table));
    files.push_back(
        {{"file", log.file}, {"facts", facts}, {"warnings", log.warnings}, {"runs", std::move(runs)}});
  }
  return OrderedJson{{"version", 1}, {"logs", std::move(files)}}.dump(2, ' ', true,
                                                                      OrderedJson::error_handler_t::replace) +
         "\n";
}

}  // namespace braid::results
