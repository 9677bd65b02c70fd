#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <set>

#include "plugin/base/util/text.h"
#include "tools/results/log.h"

namespace braid::results {
namespace {

using Json = nlohmann::json;

constexpr size_t kMaxJsonBytes = size_t{64} << 20;
constexpr double kJsonRounding = 5e-7;  // It prints six decimals.

// Null if the object lacks it.
const Json& memberOf(const Json& object, const char* key) {
  static const Json none;
  return object.contains(key) ? object.at(key) : none;
}

std::string wordIn(const Json& value) {
  constexpr size_t kLongest = 256;
  return printable(trim(value.get_ref<const std::string&>()).substr(0, kLongest));
}

// These go into CSV as they are.
std::string nameIn(const Json& value) {
  std::string name = lowerCase(wordIn(value));
  if (name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != std::string::npos)
    throw std::invalid_argument("'" + name + "' is no type or reduction");
  return name;
}

uint64_t countIn(const Json& value) {
  if (!value.is_number_unsigned()) throw std::invalid_argument("a size or count is no whole number");
  return value;
}

double figureIn(const Json& value) {
  if (!value.is_number() || value < 0 || value >= 1e15)
    throw std::invalid_argument("a time or rate is no number");
  return value;
}

// It writes truth values as strings.
bool isFalse(const Json& value) { return value == false || value == "false"; }

std::optional<Timing> timingIn(const Json& json) {
  if (json.is_null()) return std::nullopt;
  Timing timing{figureIn(json.at(json.contains("cpu_time") ? "cpu_time" : "time")), kJsonRounding,
                figureIn(json.at("alg_bw")), figureIn(json.at("bus_bw"))};
  if (const Json& wrong = memberOf(json, "nwrong"); !wrong.is_null()) timing.wrong = figureIn(wrong);
  return timing;
}

Row rowIn(const Json& json) {
  Row row{countIn(json.at("size")), countIn(json.at("count")), nameIn(json.at("type")),
          nameIn(json.at("redop"))};
  if (row.reduction == "none") row.reduction.clear();
  const Json& root = json.at("root");
  const int64_t number = root.is_number() ? root.get<int64_t>() : parseInteger(wordIn(root)).value_or(-1);
  if (number >= 0 && number <= INT32_MAX) row.root = static_cast<int>(number);
  const std::optional<Timing> outOfPlace = timingIn(memberOf(json, "out_of_place"));
  if (!outOfPlace) throw std::invalid_argument("it has no time out of place");
  row.outOfPlace = *outOfPlace;
  row.inPlace = timingIn(memberOf(json, "in_place"));
  if (row.inPlace && row.inPlace->microseconds == 0) row.inPlace.reset();  // It was not run.
  return row;
}

// It lists the first device of each process.
void readShape(const Json& config, Table& table) {
  constexpr int kMaxEach = 64;
  std::set<std::string> hosts;
  for (const Json& device : memberOf(config, "devices")) {
    if (device.value("group", 0) != 0) continue;
    hosts.insert(wordIn(device.at("hostname")));
    table.ranks += std::clamp(config.value("nthreads", 1), 1, kMaxEach) *
                   std::clamp(config.value("ngpus", 1), 1, kMaxEach);
    if (table.ranks > 1 << 24) throw std::invalid_argument("it lists too many devices");
  }
  table.nodes = static_cast<int>(hosts.size());
}

// Only what forces NCCL's choice: the rest proves nothing, and may be secret.
void readEnvironment(const Json& entries, Evidence& evidence) {
  for (const Json& entry : entries) {
    const std::string text = wordIn(entry);
    for (const std::string name : {"NCCL_ALGO", "NCCL_PROTO", "NCCL_MIN_NCHANNELS", "NCCL_MAX_NCHANNELS"}) {
      if (text.starts_with(name + "=")) evidence.add(name, text.substr(name.size() + 1), "");
    }
  }
}

void readRows(const Json& results, Table& table, Log& log) {
  size_t number = 0;
  for (const Json& result : results) {
    ++number;
    try {
      const Row& row = table.rows.emplace_back(rowIn(result));
      table.wrong |= row.outOfPlace.wrong > 0 || (row.inPlace && row.inPlace->wrong > 0);
    } catch (const std::exception& error) {
      if (!std::exchange(table.damaged, true))
        log.warnings.push_back(fmt::format("result {} and any like it are left out: {}", number,
                                           printable(std::string_view(error.what()))));
    }
  }
}

void readRun(const Json& json, Log& log) {
  Table table;
  const std::string program = wordIn(json.at("args").at(0));
  const std::string name = program.substr(program.rfind('/') + 1);
  table.collective = name.substr(0, name.find("_perf"));
  readShape(memberOf(json, "config"), table);
  readEnvironment(memberOf(json, "env"), log.evidence);
  readRows(json.at("results"), table, log);

  table.ended = json.contains("out_of_bounds");
  table.wrong |= isFalse(memberOf(memberOf(json, "out_of_bounds"), "okay"));
  // The first releases misspell it.
  for (const char* key : {"average_bus_bandwidth", "average_bus_bandwidith"}) {
    if (isFalse(memberOf(memberOf(json, key), "okay"))) table.failure = "it missed NCCL_TESTS_MIN_BW";
  }
  if (table.wrong) log.warnings.emplace_back("the run got wrong results");
  if (!table.ended) log.warnings.emplace_back("the run has no end: it failed, or was stopped");
  if (table.status() == "failed") log.warnings.push_back("the run failed: " + table.failure);
  log.tables.push_back(std::move(table));
}

}  // namespace

Log parseJsonLog(std::string_view text) {
  if (text.size() > kMaxJsonBytes) throw std::length_error("is JSON of more than the limit of 64 MiB");
  Log log;
  try {
    readRun(Json::parse(decodeText(text)), log);
  } catch (const Json::parse_error& error) {
    log.warnings = {
        fmt::format("its JSON is cut short or damaged at byte {}; give what the test printed", error.byte)};
  } catch (const std::exception& error) {
    log.warnings = {fmt::format("it is JSON, but not as nccl-tests' -J writes it ({})",
                                printable(std::string_view(error.what())))};
  }
  return log;
}

}  // namespace braid::results
