// Every variable that Braid reads: how it is parsed, its default, and its help, which is also the manual's.

#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdlib>

#include "plugin/base/config/settings.h"
#include "plugin/base/util/text.h"

namespace braid {
namespace {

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
// switch; any other number keeps its default. -1 and -2 stand for the default, and kMax is a limit.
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

Status parseCompression(const std::string& value, Settings& into) {
  std::string choice;
  BRAID_TRY(parseChoice(value, {"auto", "0", "1"}, choice));
  into.compression = choice == "auto" ? Compression::kAuto
                     : choice == "1"  ? Compression::kAlways
                                      : Compression::kNever;
  return {};
}

Status parseProfiler(const std::string& value, Settings& into) {
  std::string choice;
  BRAID_TRY(parseChoice(value, {"calls", "times", "0"}, choice));
  into.profiler = choice == "calls"   ? ProfilerMode::kCalls
                  : choice == "times" ? ProfilerMode::kTimes
                                      : ProfilerMode::kOff;
  return {};
}

Status parseJobName(const std::string& value, Settings& into) {
  into.jobName = value;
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

// Unless the user says otherwise, Braid never gives up before a queue pair would.
template <std::optional<int> Settings::*kMember, int kMax>
Status parseIbRetrying(const std::string& value, Settings& into) {
  Status status = parseStockNumber<kMember, 0, kMax>(value, into);
  into.peerTimeout = std::max(defaultSettings().peerTimeout,
                              std::chrono::ceil<std::chrono::seconds>(into.ibTimeForAllTries()));
  return status;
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
  into.ll128Forced = !into.ll128Excluded;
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

using enum SettingSpec::Group;

constexpr SettingSpec::Default value(const char* text) { return {text, true}; }

constexpr SettingSpec kTable[] = {
    {"NCCL_SOCKET_IFNAME",
     kTcp,
     parseStockInterfaces,
     {"[chosen](#interface-choice)"},
     "`[^][=]entry,...`. An entry is a name's prefix or a subnet such as `10.0.0.0/8`; `=` means exact "
     "names, and `^` excludes"},
    {"NCCL_SOCKET_FAMILY", kTcp, parseFamily<&Settings::ipVersion>, {"both"}, "`AF_INET` or `AF_INET6`"},
    {"NCCL_COMM_ID",
     kTcp,
     parseBootstrapAddress,
     {},
     "If it holds an IP address, interfaces in its subnet are preferred"},
    {"NCCL_SOCKET_NTHREADS",
     kTcp,
     parseStockNumber<&Settings::socketThreads, 0, 16>,
     {"by the link and the cores"},
     "Workers in the process, up to 16. 0 turns bulk streams off"},
    {"NCCL_NSOCKS_PERTHREAD",
     kTcp,
     parseStockNumber<&Settings::socketsPerThread, 0, 64>,
     {"1"},
     "Bulk streams of a connection for each worker, up to 64 in all. The receiver's number counts"},
    {"NCCL_SOCKET_MIN_TASKSIZE",
     kTcp,
     parseStockNumber<&Settings::minChunkBytes, 0, 1 << 30>,
     {"65536"},
     "The smallest chunk. Messages under twice this are not spread. It applies to TCP only"},
    {"NCCL_SOCKET_SNDBUF",
     kTcp,
     parseStockNumber<&Settings::sendBufferBytes, 0>,
     {"the kernel's"},
     "The size of each socket's send buffer, in bytes"},
    {"NCCL_SOCKET_RCVBUF",
     kTcp,
     parseStockNumber<&Settings::receiveBufferBytes, 0>,
     {"the kernel's"},
     "The size of its receive buffer"},
    {"NCCL_SOCKET_RETRY_CNT",
     kTcp,
     parseStockNumber<&Settings::connectRetries, 0>,
     {},
     "How often a first connect that fails is retried. Without it Braid tries until 60 s of refusals, as "
     "stock does, or `NCCL_BRAID_PEER_TIMEOUT`"},
    {"NCCL_SOCKET_RETRY_SLEEP_MSEC",
     kTcp,
     parseStockNumber<&Settings::retrySleepMs, 0, 3'600'000>,
     {"100"},
     "The first pause between those tries. Later ones are longer"},
    {"NCCL_IB_DISABLE",
     kRdma,
     parseStockNumber<&Settings::ibDisabled, 0, 1>,
     {"0"},
     "1 turns `ib` and `erdma` off"},
    {"NCCL_IB_HCA",
     kRdma,
     parseIbDevices,
     {"all"},
     "`[^][=]name[:port[:rail[:plane]]],...`; at most 32 ports are used. NCCL 2.30 and later are told the "
     "rail and plane"},
    {"NCCL_IB_MERGE_NICS",
     kRdma,
     parseStockNumber<&Settings::mergeNics, 0, 1>,
     {"1"},
     "0 keeps NCCL from fusing ports, and `auto` from bonding them"},
    {"NCCL_IB_DEVICE_PCI_ORDER",
     kRdma,
     parseStockNumber<&Settings::ibPciOrder, 0, 1>,
     {"1"},
     "Braid always lists ports by PCI address. With 0 stock does not, so Braid gives them [other "
     "names](rdma.md#beside-nccls-own-rdma)"},
    {"NCCL_IB_GID_INDEX",
     kRdma,
     parseStockNumber<&Settings::gidIndex, 0>,
     {"chosen for each port"},
     "One RoCE GID index for all ports"},
    {"NCCL_IB_ADDR_FAMILY",
     kRdma,
     parseFamily<&Settings::gidIpVersion>,
     {"any"},
     "`AF_INET` or `AF_INET6` narrows the choice of GID. Of those left, Braid prefers one that is not "
     "link-local, then RoCE v2, then IPv4"},
    {"NCCL_IB_ADDR_RANGE", kRdma, parseGidRange, {"any"}, "A subnet that narrows it"},
    {"NCCL_IB_ROCE_VERSION_NUM",
     kRdma,
     parseStockNumber<&Settings::roceVersion, 1, 2>,
     {"any"},
     "1 or 2 narrows it"},
    {"NCCL_IB_ROUTABLE_FLID_GID_INDEX",
     kRdma,
     parseStockNumber<&Settings::routableGidIndex, 0>,
     {"1"},
     "The InfiniBand GID to use if it is routable"},
    {"NCCL_IB_QPS_PER_CONNECTION",
     kRdma,
     parseStockNumber<&Settings::queuePairs, 1, 64>,
     {"1; eRDMA 4"},
     "Queue pairs of a connection, up to 64. All but one open at its first large message"},
    {"NCCL_IB_SPLIT_DATA_ON_QPS",
     kRdma,
     parseStockNumber<&Settings::splitOnQueuePairs, 0, 1>,
     {"0; eRDMA 1"},
     "1 cuts each message over the queue pairs; 0 sends it whole on one"},
    {"NCCL_IB_SL",
     kRdma,
     parseStockNumber<&Settings::serviceLevel, 0, 15>,
     {"the communicator's traffic class, or 0"},
     "The service level"},
    {"NCCL_IB_TC",
     kRdma,
     parseStockNumber<&Settings::trafficClass, 0, 255>,
     {"the same"},
     "The traffic class"},
    {"NCCL_IB_FIFO_TC",
     kRdma,
     parseStockNumber<&Settings::controlTrafficClass, 0, 255>,
     {"as `NCCL_IB_TC`"},
     "Traffic class of grants and acknowledgements"},
    {"NCCL_IB_TIMEOUT",
     kRdma,
     parseIbRetrying<&Settings::ibTimeout, 31>,
     {"20"},
     "A queue pair sends again after 4.096 us times 2 to this power. If it is set, Braid "
     "[leaves](recovery.md#recovery) no silent port sooner"},
    {"NCCL_IB_RETRY_CNT", kRdma, parseIbRetrying<&Settings::ibRetries, 7>, {"7"}, "How often it sends again"},
    {"NCCL_IB_SUBNET_AWARE_ROUTING",
     kRdma,
     parseStockNumber<&Settings::subnetAware, 0, 1>,
     {"0"},
     "1 [pairs ports](rdma.md#which-ports-pair) by subnet without trying the ones that NCCL chose"},
    {"NCCL_IB_SUBNET_PREFIX_LEN",
     kRdma,
     parseStockNumber<&Settings::subnetPrefix, 1, 32>,
     {"the interface's, or 24"},
     "The length of an IPv4 subnet's prefix"},
    {"NCCL_IB_ECE_ENABLE",
     kRdma,
     parseStockNumber<&Settings::ece, 0, 1>,
     {"1"},
     "0 keeps the NICs from agreeing on their vendor's options, such as selective repeat"},
    {"NCCL_IB_PKEY",
     kRdma,
     parseStockNumber<&Settings::partitionIndex, 0, UINT16_MAX>,
     {"0"},
     "The index of the partition key"},
    {"NCCL_IB_ADAPTIVE_ROUTING",
     kRdma,
     parseStockNumber<&Settings::adaptiveRouting, 0, 1>,
     {"on for InfiniBand"},
     "1 posts large writes so that switches may reorder them"},
    {"NCCL_IB_AR_THRESHOLD",
     kRdma,
     parseStockNumber<&Settings::adaptiveRoutingBytes, 0>,
     {"8192"},
     "Writes of more bytes are large"},
    {"NCCL_IB_PCI_RELAXED_ORDERING",
     kRdma,
     parseStockNumber<&Settings::relaxedOrdering, 0, 2>,
     {"2"},
     "0 turns it off; 1 and 2 use it where it is available"},
    {"NCCL_GDR_FLUSH_DISABLE",
     kRdma,
     parseStockNumber<&Settings::flushDisabled, 0, 1>,
     {"0"},
     "1 skips the flush of GPU memory"},
    {"NCCL_PROTO",
     kRdma,
     parseProtocols,
     {},
     "NCCL applies it. If it excludes LL128 for every collective, any port may [stand "
     "in](recovery.md#gpu-memory) for another. Any other value can make [eRDMA](erdma.md#mtu-and-ll128) copy "
     "what it receives"},
    {"NCCL_ALGO", kOther, noteRestriction, {}, "The tuner never picks what it excludes"},
    {"NCCL_TOPO_FILE",
     kOther,
     noteSet<&Settings::hasTopologyFile>,
     {},
     "With it, `NCCL_BRAID_BOND=auto` bonds nothing"},
    {"NCCL_GRAPH_FILE",
     kOther,
     noteSet<&Settings::hasGraphFile>,
     {},
     "The same, and TCP NICs stay apart as on stock"},
    {"NCCL_NET_FORCE_MERGE",
     kOther,
     noteSet<&Settings::forcesMerge>,
     {},
     "With it, `NCCL_BRAID_BOND=auto` leaves bonding to NCCL"},
    {"NCCL_NET_MERGE_LEVEL", kOther, parseMergeLevel, {}, "With `LOC`, `NCCL_BRAID_BOND=auto` bonds nothing"},
    {"NCCL_COLLNET_ENABLE", kCollNet, parseCollNet, value("0"),
     "1 turns [CollNet](collnet.md) on, and GPU-direct off"},
    {"NCCL_BRAID_REDUCERS",
     kCollNet,
     parseReducers,
     {"none"},
     "`HOST:PORT,...`: up to 256 reduction servers, in the same order on every rank. Without it the nodes "
     "reduce among themselves"},
    {"NCCL_BRAID_REDUCER_SECRET_FILE",
     kCollNet,
     keepText<&Settings::reducerSecretFile>,
     {},
     "The path of a file with the servers' shared secret"},
    {"NCCL_BRAID_TRANSPORT", kOwn, parseTransport, value("auto"),
     "`erdma`, `ib`, [`ofi`](libfabric.md) or `socket`. `auto` takes `erdma` or `ib`, whichever has the "
     "faster ports in all, and otherwise `socket`. It warns if it passes over hardware that is there. A "
     "named transport never falls back"},
    {"NCCL_BRAID_BOND", kOwn, parseBond, value("auto"),
     "1 shows NICs of one kind as one device and [stripes](recovery.md#bonding) each connection over them; 0 "
     "does not. `auto` bonds only what costs NCCL no channels, and nothing with `NCCL_TOPO_FILE`, "
     "`NCCL_GRAPH_FILE`, `NCCL_NET_FORCE_MERGE` or `NCCL_NET_MERGE_LEVEL`=`LOC`"},
    {"NCCL_BRAID_COMPRESS", kOwn, parseCompression, value("auto"),
     "Lossless [compression](compression.md) of large messages in host memory: `auto` while the link is the "
     "bottleneck and a core is free, 1 always, 0 never. It is the sender's choice, so hosts may differ"},
    {"NCCL_BRAID_PEER_TIMEOUT", kOwn, parsePeerTimeout, value("300"),
     "Seconds for which a peer may be [unreachable](recovery.md#when-braid-gives-up) on every rail while "
     "something is pending. 0 is never. The default grows to the time that `NCCL_IB_TIMEOUT` and "
     "`NCCL_IB_RETRY_CNT` allow"},
    {"NCCL_BRAID_METRICS_DIR",
     kOwn,
     parseMetricsFolder,
     {},
     "A folder for [metrics and flight records](monitoring.md). Without it there are no metrics, and records "
     "of errors and stalls go to `$TMPDIR/braid-UID`"},
    {"NCCL_BRAID_JOB_NAME",
     kOwn,
     parseJobName,
     {},
     "The job's name in metrics and records. Without it, the job's id from Slurm, PBS, LSF, torchrun or "
     "PMIx"},
    {"NCCL_BRAID_PROFILER", kOwn, parseProfiler, value("calls"),
     "What records hold of [collectives](monitoring.md#collectives): `calls`; `times` too, which finds a "
     "late rank; or 0 for nothing"},
    {"NCCL_BRAID_IFNAME",
     kOwn,
     parseOwnInterfaces,
     {},
     "As `NCCL_SOCKET_IFNAME`, which it overrides for Braid only. Use it for subnets, which NCCL's own "
     "bootstrap does not understand"},
    {"NCCL_BRAID_PORT_RANGE",
     kOwn,
     parsePortRange,
     {"any port"},
     "`LOW-HIGH`: where Braid listens. See [Ports](#ports)"},
    {"NCCL_BRAID_TCP_CONGESTION", kOwn, parseCongestion, value("auto"),
     "`auto` and `host` keep the host's congestion control, as stock does. `cubic` and `reno` ask for those "
     "on each socket, which is faster on a link without a queue or loss and [slower on "
     "others](performance.md#tcp-on-loopback). Without `CAP_NET_ADMIN`, Linux grants only what "
     "`net.ipv4.tcp_allowed_congestion_control` lists"},
    {"NCCL_BRAID_TCP_ZEROCOPY", kOwn, parseSwitch<&Settings::zeroCopy>, value("1"),
     "`1` gives the kernel Braid's own copies of messages up to 64 KiB, unless a sandbox refuses that; `0` "
     "copies them again. NCCL's buffers are never spliced"},
    {"NCCL_BRAID_TUNER",
     kOwn,
     parseTuner,
     {"`model`; `observe` with a profile of RoCE or InfiniBand"},
     "`model` applies the [tuner](tuner.md); `observe` only logs what it would pick; `off` leaves every "
     "choice to NCCL"},
    {"NCCL_BRAID_TUNER_FILE",
     kOwn,
     keepText<&Settings::tunerFile>,
     {},
     "A [rule file](rules.md). A matching rule overrides the model"},
    {"NCCL_BRAID_INSTANCE",
     kOwn,
     keepText<&Settings::instance>,
     {"detected"},
     "An instance type such as `ecs.ebmgn7ex.32xlarge`, or the path of a [profile](profiles.md)"},
    {"NCCL_BRAID_DETERMINISTIC", kOwn, parseSwitch<&Settings::deterministic>, value("0"),
     "1 pins the [order of summation](tuner.md#deterministic-sums), or fails the job if it cannot"},
};

}  // namespace

std::span<const SettingSpec> settingsTable() { return kTable; }

}  // namespace braid
