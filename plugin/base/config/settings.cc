#include "plugin/base/config/settings.h"

#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdlib>

#include "plugin/base/util/text.h"

namespace braid {
namespace {

constexpr std::string_view kOwnPrefix = "NCCL_BRAID_";

Status invalid(std::string cure) { return {Blame::kUsage, std::move(cure)}; }

Status parseChoice(const std::string& value, const std::vector<std::string>& choices, std::string& into) {
  for (const std::string& choice : choices) {
    if (lowerCase(choice) != lowerCase(value)) continue;
    into = choice;
    return {};
  }
  const auto nearest = nearestWord(value, choices);
  return invalid("use one of " + join(choices, ", ") + (nearest ? " (did you mean " + *nearest + "?)" : ""));
}

// Stock NCCL reads the digits that a value starts with, and takes a word for 0. That is followed for a
// switch; any other number keeps its default. -1 and -2 stand for the default, and the most is a limit.
template <std::optional<int> Settings::*kMember, int kMin, int kMax = INT_MAX>
Status parseStockNumber(const std::string& value, Settings& into) {
  char* end = nullptr;
  const int64_t number = std::strtoll(value.c_str(), &end, 0);
  const bool isSwitch = kMin == 0 && kMax <= 2;
  if (number >= kMin && (end != value.c_str() || isSwitch))
    into.*kMember = static_cast<int>(std::min<int64_t>(number, kMax));
  const std::string_view rest = trim(end);
  const bool isClean = end != value.c_str() && (rest.empty() || rest.starts_with('#'));
  if (isClean && (number >= kMin || number == -1 || number == -2)) return {};
  const auto& read = into.*kMember;
  return invalid((read ? format("it counts as %d", *read) : "it is ignored") +
                 format("; use a whole number, %d or more", kMin));
}

Status parseTransport(const std::string& value, Settings& into) {
  return parseChoice(value, {"auto", "socket", "ib", "erdma", "ofi"}, into.transport);
}

Status parseCongestion(const std::string& value, Settings& into) {
  return parseChoice(value, {"auto", "host", "cubic", "reno"}, into.congestion);
}

Status parseTuner(const std::string& value, Settings& into) {
  return parseChoice(value, {"model", "observe", "off"}, into.tuner);
}

template <bool Settings::*kMember>
Status parseSwitch(const std::string& value, Settings& into) {
  into.*kMember = value == "1";
  return value == "0" || value == "1" ? Status() : invalid("use 0 or 1");
}

// These name files or profiles, which are checked when they are opened.
template <std::string Settings::*kMember>
Status keepText(const std::string& value, Settings& into) {
  into.*kMember = value;
  return {};
}

Status noteRestriction(const std::string&, Settings& into) {
  into.choicesRestricted = true;
  return {};
}

Status parseBond(const std::string& value, Settings& into) {
  std::string choice;
  BRAID_TRY(parseChoice(value, {"auto", "0", "1"}, choice));
  if (choice != "auto") into.bond = choice == "1";
  return {};
}

// The job may change its working folder later.
Status parseMetricsFolder(const std::string& value, Settings& into) {
  std::array<char, PATH_MAX> working{};
  const bool relative = !value.starts_with('/') && getcwd(working.data(), working.size()) != nullptr;
  into.metricsFolder = relative ? working.data() + ("/" + value) : value;
  return {};
}

template <bool Settings::*kMember>
Status noteSet(const std::string& /*value*/, Settings& into) {
  into.*kMember = true;
  return {};
}

Status parsePeerTimeout(const std::string& value, Settings& into) {
  const auto seconds = parseInteger(value);
  if (!seconds || *seconds < 0 || *seconds > INT_MAX) return invalid("use whole seconds, or 0 for never");
  into.peerTimeout = std::chrono::seconds(*seconds);
  return {};
}

Status parsePortRange(const std::string& value, Settings& into) {
  const size_t dash = value.find('-');
  const int64_t low = parseInteger(value.substr(0, dash)).value_or(0);
  const int64_t high = dash == std::string::npos ? low : parseInteger(value.substr(dash + 1)).value_or(0);
  if (low < 1 || low > high || high > UINT16_MAX) {
    return invalid("write LOW-HIGH with 1 <= LOW <= HIGH <= 65535, such as 40000-40100");
  }
  into.portRange = {static_cast<uint16_t>(low), static_cast<uint16_t>(high)};
  return {};
}

Status parseInterfaces(const char* variable, const std::string& value, Settings& into) {
  into.interfaces = NameFilter(value);
  into.interfacesOrigin = variable + ("=" + value);
  return into.interfaces.check();
}

Status parseStockInterfaces(const std::string& value, Settings& into) {
  return value.size() < 2 ? Status() : parseInterfaces("NCCL_SOCKET_IFNAME", value, into);  // as stock
}

Status parseOwnInterfaces(const std::string& value, Settings& into) {
  return parseInterfaces("NCCL_BRAID_IFNAME", value, into);
}

// Recipes in wide use say "IPv4", which stock ignores too.
template <std::optional<int> Settings::*kMember>
Status parseFamily(const std::string& value, Settings& into) {
  if (value == "AF_INET") into.*kMember = 4;
  if (value == "AF_INET6") into.*kMember = 6;
  return into.*kMember || value == "AF_UNSPEC" ? Status() : invalid("it is ignored; use AF_INET or AF_INET6");
}

// Only a hint for choosing an interface: NCCL checks the value, and a host name is not looked up.
Status parseBootstrapAddress(const std::string& value, Settings& into) {
  const std::string host = value.starts_with('[') ? value.substr(1, value.find_first_of("%]") - 1)
                                                  : value.substr(0, value.find(':'));
  into.bootstrapAddress = IpAddress::parse(host);
  return {};
}

Status parseIbDevices(const std::string& value, Settings& into) {
  into.ibDevices = NameFilter(value);
  return into.ibDevices.check();
}

// Stock reads up to the end of the first prefix length.
Status parseGidRange(const std::string& value, Settings& into) {
  const size_t slash = value.find('/');
  const size_t end = slash == std::string::npos ? slash : value.find_first_not_of("0123456789", slash + 1);
  into.gidRange = Subnet::parse(value.substr(0, end));
  if (!into.gidRange) return invalid("it is ignored; write a subnet like 10.0.0.0/8");
  return end == std::string::npos ? Status()
                                  : invalid("only " + value.substr(0, end) + " counts; write one subnet");
}

// "LL,Simple" or "^LL128", then perhaps ";allreduce:..." for single collectives. NCCL checks the value.
bool excludesProtocol(const std::string& value, const char* protocol) {
  const std::vector<std::string> sections = split(lowerCase(value), ';');
  const auto excludes = [&](const std::string& section) {
    const std::string_view list = trim(std::string_view(section).substr(section.find(':') + 1));
    const bool negated = list.starts_with('^');
    return (std::ranges::count(split(list.substr(negated ? 1 : 0), ','), protocol) != 0) == negated;
  };
  return !sections.empty() && sections[0].find(':') == std::string::npos &&
         std::ranges::all_of(sections, excludes);
}

Status parseProtocols(const std::string& value, Settings& into) {
  into.llExcluded = excludesProtocol(value, "ll");
  into.ll128Excluded = excludesProtocol(value, "ll128");
  return noteRestriction(value, into);
}

// NCCL checks the value, and takes any other for 0.
Status parseCollNet(const std::string& value, Settings& into) {
  into.collNet = std::strtoll(value.c_str(), nullptr, 0) == 1;
  return {};
}

Status parseMergeLevel(const std::string& value, Settings& into) {
  into.mergesNothing = value.starts_with("LOC");
  return {};
}

Status parseReducers(const std::string& value, Settings& into) {
  for (const std::string& entry : split(value, ',')) {
    const auto reducer = HostAndPort::parse(entry);
    if (!reducer || reducer->port == 0)
      return invalid("write HOST:PORT,... such as reducer-0:7420,10.0.0.9:7420,[fd00::9]:7420");
    into.reducers.push_back(*reducer);
  }
  return into.reducers.size() <= kMaxReducers ? Status() : invalid(format("list at most %zu", kMaxReducers));
}

constexpr SettingSpec kTable[] = {
    {"NCCL_COMM_ID", parseBootstrapAddress},
    {"NCCL_SOCKET_IFNAME", parseStockInterfaces},
    {"NCCL_SOCKET_FAMILY", parseFamily<&Settings::ipVersion>},
    {"NCCL_SOCKET_NTHREADS", parseStockNumber<&Settings::socketThreads, 0, 16>},
    {"NCCL_NSOCKS_PERTHREAD", parseStockNumber<&Settings::socketsPerThread, 0, 64>},
    {"NCCL_SOCKET_SNDBUF", parseStockNumber<&Settings::sendBufferBytes, 0>},
    {"NCCL_SOCKET_RCVBUF", parseStockNumber<&Settings::receiveBufferBytes, 0>},
    {"NCCL_SOCKET_MIN_TASKSIZE", parseStockNumber<&Settings::minChunkBytes, 0, 1 << 30>},
    {"NCCL_SOCKET_RETRY_CNT", parseStockNumber<&Settings::connectRetries, 0>},
    {"NCCL_SOCKET_RETRY_SLEEP_MSEC", parseStockNumber<&Settings::retrySleepMs, 0, 3'600'000>},
    {"NCCL_ALGO", noteRestriction},
    {"NCCL_PROTO", parseProtocols},
    {"NCCL_IB_DISABLE", parseStockNumber<&Settings::ibDisabled, 0, 1>},
    {"NCCL_IB_HCA", parseIbDevices},
    {"NCCL_IB_GID_INDEX", parseStockNumber<&Settings::gidIndex, 0>},
    {"NCCL_IB_ADDR_FAMILY", parseFamily<&Settings::gidIpVersion>},
    {"NCCL_IB_ADDR_RANGE", parseGidRange},
    {"NCCL_IB_ROCE_VERSION_NUM", parseStockNumber<&Settings::roceVersion, 1, 2>},
    {"NCCL_IB_ROUTABLE_FLID_GID_INDEX", parseStockNumber<&Settings::routableGidIndex, 0>},
    {"NCCL_IB_TIMEOUT", parseStockNumber<&Settings::ibTimeout, 0, 31>},
    {"NCCL_IB_RETRY_CNT", parseStockNumber<&Settings::ibRetries, 0, 7>},
    {"NCCL_IB_SL", parseStockNumber<&Settings::serviceLevel, 0, 15>},
    {"NCCL_IB_TC", parseStockNumber<&Settings::trafficClass, 0, 255>},
    {"NCCL_IB_FIFO_TC", parseStockNumber<&Settings::controlTrafficClass, 0, 255>},
    {"NCCL_IB_PKEY", parseStockNumber<&Settings::partitionIndex, 0, UINT16_MAX>},
    {"NCCL_IB_QPS_PER_CONNECTION", parseStockNumber<&Settings::queuePairs, 1, 64>},
    {"NCCL_IB_SPLIT_DATA_ON_QPS", parseStockNumber<&Settings::splitOnQueuePairs, 0, 1>},
    {"NCCL_IB_ADAPTIVE_ROUTING", parseStockNumber<&Settings::adaptiveRouting, 0, 1>},
    {"NCCL_IB_AR_THRESHOLD", parseStockNumber<&Settings::adaptiveRoutingBytes, 0>},
    {"NCCL_IB_PCI_RELAXED_ORDERING", parseStockNumber<&Settings::relaxedOrdering, 0, 2>},
    {"NCCL_GDR_FLUSH_DISABLE", parseStockNumber<&Settings::flushDisabled, 0, 1>},
    {"NCCL_COLLNET_ENABLE", parseCollNet},
    {"NCCL_BRAID_REDUCERS", parseReducers},
    {"NCCL_BRAID_REDUCER_SECRET_FILE", keepText<&Settings::reducerSecretFile>},
    {"NCCL_TOPO_FILE", noteSet<&Settings::hasTopologyFile>},
    {"NCCL_GRAPH_FILE", noteSet<&Settings::hasGraphFile>},
    {"NCCL_NET_FORCE_MERGE", noteSet<&Settings::forcesMerge>},
    {"NCCL_NET_MERGE_LEVEL", parseMergeLevel},
    {"NCCL_IB_DEVICE_PCI_ORDER", parseStockNumber<&Settings::ibPciOrder, 0, 1>},
    {"NCCL_IB_MERGE_NICS", parseStockNumber<&Settings::mergeNics, 0, 1>},
    {"NCCL_BRAID_TRANSPORT", parseTransport},
    {"NCCL_BRAID_BOND", parseBond},
    {"NCCL_BRAID_PEER_TIMEOUT", parsePeerTimeout},
    {"NCCL_BRAID_METRICS_DIR", parseMetricsFolder},
    {"NCCL_BRAID_IFNAME", parseOwnInterfaces},
    {"NCCL_BRAID_PORT_RANGE", parsePortRange},
    {"NCCL_BRAID_TCP_CONGESTION", parseCongestion},
    {"NCCL_BRAID_TCP_ZEROCOPY", parseSwitch<&Settings::zeroCopy>},
    {"NCCL_BRAID_TUNER", parseTuner},
    {"NCCL_BRAID_TUNER_FILE", keepText<&Settings::tunerFile>},
    {"NCCL_BRAID_INSTANCE", keepText<&Settings::instance>},
    {"NCCL_BRAID_DETERMINISTIC", parseSwitch<&Settings::deterministic>},
};

}  // namespace

std::span<const SettingSpec> settingsTable() { return kTable; }

Environment processEnvironment() {
  Environment environment;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    if (text.starts_with("NCCL_") && equals != std::string_view::npos) {
      environment.emplace(text.substr(0, equals), text.substr(equals + 1));
    }
  }
  return environment;
}

Result<Settings> parseSettings(const Environment& environment) {
  Settings settings;
  for (const SettingSpec& spec : kTable) {
    const auto found = environment.find(spec.name);
    const std::string value(found == environment.end() ? "" : trim(found->second));
    if (value.empty()) continue;
    const Status status =
        spec.parse(value, settings).within(format("%s=%s is not valid", spec.name, value.c_str()));
    if (status.ok()) continue;
    if (std::string_view(spec.name).starts_with(kOwnPrefix)) return status;
    settings.oddValues.push_back(status.message());
  }
  return settings;
}

std::vector<std::string> unknownSettings(const Environment& environment) {
  std::vector<std::string> known;
  for (const SettingSpec& spec : kTable) {
    if (std::string_view(spec.name).starts_with(kOwnPrefix))
      known.emplace_back(spec.name + kOwnPrefix.size());
  }
  std::vector<std::string> warnings;
  for (const auto& [name, value] : environment) {
    if (!name.starts_with(kOwnPrefix)) continue;
    const std::string ending = name.substr(kOwnPrefix.size());
    if (std::ranges::count(known, ending) != 0) continue;
    const auto nearest = nearestWord(ending, known);
    warnings.push_back(name + " is not a setting of this version and has no effect" +
                       (nearest ? format("; did you mean NCCL_BRAID_%s?", nearest->c_str()) : ""));
  }
  return warnings;
}

}  // namespace braid
